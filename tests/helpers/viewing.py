"""The application of `llmeval view`, served by the real command. A test module imports `start`."""

import http.client
import json
from urllib.parse import urlsplit

import pytest

from tests.helpers.project import until


@pytest.fixture
def start(project):
    """Starts a command that serves, and gives its link. `start.stop()` ends those that run."""
    started = []

    def begin(*arguments, browser="--no-browser"):
        started.append(project.spawn(*arguments, browser))
        return started[-1].stdout.readline().strip() or pytest.fail(started[-1].stderr.read())

    def stop():
        while started:
            (process := started.pop()).terminate()
            assert "Traceback" not in (said := process.communicate(timeout=20)[1]), said
            assert process.returncode == 0, (process.returncode, said)

    begin.stop = stop
    yield begin
    stop()


def request(link, path, body, headers=None, method="POST"):
    url = urlsplit(link)
    connection = http.client.HTTPConnection(url.netloc, timeout=20)
    headers = {"Authorization": f"Bearer {url.fragment}"} | (headers or {})
    connection.request(method, path, json.dumps(body), headers)
    response = connection.getresponse()
    text = response.read().decode()
    connection.close()
    return response, text


def ask(link, route, **body):
    """A route's last word."""
    answer = {}

    def is_final():
        answer.clear()
        answer.update(json.loads(request(link, f"/api/{route}", body)[1]))
        return not (answer.get("waiting") or answer.get("again"))

    until(is_final)
    return answer
