"""The server of a local model, with the real default model."""

import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from llmeval.core.errors import ConfigError
from llmeval.models.local import DEFAULT_MODEL, Server, fetch
from tests.helpers.local_models import ask, posix, post, python


@pytest.fixture(scope="module")
def weights():
    return fetch(DEFAULT_MODEL.removeprefix("local/"), Path())


@pytest.fixture(scope="module")
def server(weights):
    with closing(Server(weights)) as running:
        yield running


def listens(base_url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(base_url).port)) == 0


def test_the_converted_model_replies_as_the_original_does_in_transformers(server):
    assert ask(server, "What is 4 + 5?", temperature=0) == "4 + 5 = 9."
    reply = ask(server, "Who wrote Hamlet?", temperature=0)
    assert reply == "Hamlet is a play written by William Shakespeare."


def test_only_the_key_opens_the_server(server, weights):
    assert urlsplit(server.base_url).hostname == "127.0.0.1"
    with closing(Server(weights)) as other:
        keys = ["", server.api_key, other.api_key]
        assert [post(other, "hi", key, max_tokens=1)[0] for key in keys] == [401, 401, 200]
    assert not listens(other.base_url)
    assert post(server, "hi", max_tokens=1)[0] == 200


def test_a_seed_fixes_the_reply_whatever_else_is_asked(server):
    def story(seed):
        return post(server, "Tell a story.", seed=seed, temperature=1.5, max_tokens=8)[1]

    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(story, [1, 2, 2, 1]))
    one, two, two_again, one_again = (reply["choices"] for reply in replies)
    assert one == one_again != two == two_again
    assert not any(reply["usage"]["prompt_tokens_details"]["cached_tokens"] for reply in replies)


def test_a_last_assistant_message_is_not_passed_off_as_the_reply(server):
    messages = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "Xyzzy plugh"}]
    assert "Xyzzy plugh" not in ask(server, "", messages=messages, max_tokens=1)


def test_the_limits_of_the_default_model(server):
    status, body = post(server, "word " * 9000)
    assert (status, body["error"]["n_ctx"]) == (400, 8192)
    assert not server.supports_tools


def test_a_damaged_file_is_explained_without_noise(weights, tmp_path, capfd):
    with weights.open("rb") as whole:
        (tmp_path / "cut.gguf").write_bytes(whole.read(3_000_000))
    with pytest.raises(ConfigError, match=r"cut\.gguf cannot be loaded.*incomplete"):
        Server(tmp_path / "cut.gguf")
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(not find_spec("pykdtree"), reason="no wheel supplies libgomp here")
def test_the_system_needs_no_working_libgomp(weights, tmp_path, monkeypatch):
    (tmp_path / "libgomp.so.1").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=os.pathsep)
    if "libgomp.so.1" not in python("import xllamacpp").communicate()[1]:
        pytest.skip("this Python brings a libgomp of its own, as conda's does")
    with closing(Server(weights)) as running:
        assert post(running, "hi", max_tokens=1)[0] == 200


GENERATING = """
import http.client, json, pathlib, sys, time
from llmeval.models.local import Server
server = Server(pathlib.Path(sys.argv[1]))
connection = http.client.HTTPConnection(server.base_url.split("/")[2])
body = json.dumps({"prompt": "Once", "max_tokens": 8000, "ignore_eos": True, "stream": True})
connection.request("POST", "/v1/completions", body, {"Authorization": "Bearer " + server.api_key})
response = connection.getresponse()
assert response.read(5) == b"data:"
try:
    print(server.base_url, flush=True)
    if sys.argv[2] == "close":
        server.close()
    elif sys.argv[2] != "exit":
        for _ in range(600):  # a signal that comes just before a sleep is seen only after it
            time.sleep(0.1)
except KeyboardInterrupt:
    sys.exit(130)
"""


@posix
@pytest.mark.parametrize(
    ("ending", "status"), [("close", 0), ("exit", 0), ("interrupt", 130), ("kill", -9)]
)
def test_nothing_lingers_when_a_process_ends_in_mid_reply(weights, ending, status):
    process = python(GENERATING, weights, ending, start_new_session=True)
    base_url = process.stdout.readline().strip()
    if ending == "interrupt":
        os.killpg(process.pid, signal.SIGINT)
    elif ending == "kill":
        process.kill()
    assert process.communicate(timeout=40) == ("", "")
    assert process.returncode == status
    deadline = time.monotonic() + 10
    while listens(base_url):
        assert time.monotonic() < deadline
        time.sleep(0.05)
