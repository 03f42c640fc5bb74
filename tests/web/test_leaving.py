"""A tab may be closed, and the server stopped, at any moment. Neither prints a traceback."""

import socket
from urllib.parse import urlsplit

import pytest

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
