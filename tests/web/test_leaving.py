"""A tab may be closed, or a run deleted, in mid-request. Neither prints a traceback."""

import asyncio
import contextlib
import socket
from urllib.parse import urlsplit

import pytest

from llmeval.core.errors import ConfigError
from llmeval.store import Store
from llmeval.web.cases import CaseRoutes, GridCall
from llmeval.web.jobs import NotReady
from llmeval.web.library import Library
from tests.helpers.recorded import record
from tests.helpers.viewing import ask


@pytest.mark.parametrize("body", ["", "{", "{}"])
def test_a_request_whose_sender_has_left_is_dropped_quietly(project, start, body):
    record(project, ["+"])
    url = urlsplit(link := start("view"))
    head = f"Host: {url.netloc}\r\nAuthorization: Bearer {url.fragment}\r\nContent-Length: 2"
    with socket.create_connection((url.hostname, url.port), timeout=60) as connection:
        connection.sendall(f"POST /api/runs HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        connection.shutdown(socket.SHUT_WR)
        while connection.recv(4096):
            pass
    assert ask(link, "pulse")["latest"] == 1
    start.stop()


def test_a_run_that_is_deleted_between_two_reads_is_said_to_be_gone(project):
    record(project, ["+", "x"])

    class Deleting(Library):
        async def grid(self, run):
            while True:
                with contextlib.suppress(NotReady):
                    found = await super().grid(run)
                    assert project("delete", run.id).code == 0
                    return found

    with Store(project.root) as store:
        library = Deleting(store)
        route = library.despite_deletion(CaseRoutes(library).cases)
        with pytest.raises(ConfigError, match="There is no run"):
            asyncio.run(route(GridCall(run=1)))
