"""Asks a local model's server, and runs code in a process of its own."""

import json
import os
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def python(code, *args, **options):
    command = [sys.executable, "-c", code, *map(str, args)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, encoding="utf-8", **options)


def post(server, text, key=None, **options):
    body = json.dumps({"messages": [{"role": "user", "content": text}], **options})
    headers = {"Authorization": f"Bearer {server.api_key if key is None else key}"}
    with closing(HTTPConnection(urlsplit(server.base_url).netloc)) as connection:
        connection.request("POST", "/v1/chat/completions", body, headers)
        response = connection.getresponse()
        return response.status, json.load(response)


def ask(server, text, **options):
    return post(server, text, **options)[1]["choices"][0]["message"]["content"]
