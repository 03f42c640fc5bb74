"""Lets xdist's workers use the controller's run, so that one budget and one rate limit hold."""

import contextlib
import threading
from typing import Any

from llmeval.pytest_plugin.background import BackgroundRun
from llmeval.pytest_plugin.results import ItemResult, Key


class RemoteRun:
    """A `BackgroundRun` in the controller, as a worker sees it through an execnet channel."""

    def __init__(self, channel: Any) -> None:
        self._channel = channel

    def start(self, chosen: dict[Key, bool]) -> None:
        self._channel.send(chosen)

    def result(self, key: Key | None) -> ItemResult:
        self._channel.send(key)
        return ItemResult(*self._channel.receive())


def serve(run: BackgroundRun, gateway: Any) -> Any:
    """A channel on which one worker's `RemoteRun` is answered."""
    channel = gateway.newchannel()

    def answer() -> None:
        with contextlib.suppress(EOFError, OSError):  # the worker has gone
            run.start(channel.receive())
            for key in channel:
                channel.send(tuple(run.result(key)))

    threading.Thread(target=answer, daemon=True, name="llmeval-worker").start()
    return channel
