"""The examples in docs/services.md run, against a service of the shape that they describe."""

import json
import os
import shlex
import shutil
from collections import defaultdict

import pytest
from aiohttp import web

from llmeval.core.settings import ApplicationSettings
from tests.helpers.service import Service
from tests.test_docs import blocks, text


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_the_examples_run(project):
    threads = defaultdict(list)

    def answer(heard):
        if heard.target == "/chat":
            assert heard.headers["X-Token"] == "the-token"
            return {"answer": "30 days.", "sources": [{"url": "/returns", "snippet": "30 days"}]}
        threads[heard.target].append(heard.json["text"])
        events = "".join(f"data: {json.dumps({'delta': c})}\n\n" for c in threads[heard.target][0])
        return web.Response(text=events, content_type="text/event-stream")

    os.environ["BOT_TOKEN"] = "the-token"
    with Service() as service:
        service.answer = answer
        *first, chat = [*blocks("services", "js"), *blocks("services", "yaml")]

        def write(block):
            project.write(block.split()[1], block.replace("http://localhost:8000", service.url))

        for block in first:
            write(block)
        commands = [shlex.split(c, comments=True) for c in blocks("services", "sh")[0].splitlines()]
        assert [project(*command[1:]).code for command in commands] == [0] * 4
        assert {heard.json.get("top_k") for heard in service.heard} == {None, 3, 10}
        write(chat)
        assert project("run", "prompts=chat").code == 0
    assert [len(thread) for thread in threads.values()] == [2] * 5


def test_every_key_is_documented():
    keys = ApplicationSettings.__struct_fields__
    assert [key for key in keys if f"`{key}`" not in text("services")] == []
