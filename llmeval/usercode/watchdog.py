"""Ends a process whose own threads can no longer run."""

import contextlib
import faulthandler
import os
import signal
import sys
import threading
from collections.abc import Iterator

SLACK = 5  # seconds


@contextlib.contextmanager
def watchdog(timeout: float) -> Iterator[None]:
    """Print the guilty line and die, if one call holds the interpreter for over `timeout`.

    A pattern that backtracks in the user's `re.match` does that, and no timeout or Ctrl-C can end
    it. The timer counts processor time, so that a suspended run or a sleeping laptop is safe.
    """
    if sys.platform == "win32" or sys.__stderr__ is None:
        yield
        return
    done, limit = threading.Event(), timeout + SLACK + (os.cpu_count() or 1)

    def rewind() -> None:
        while True:
            signal.setitimer(signal.ITIMER_VIRTUAL, limit)
            if done.wait(0.5):
                return

    faulthandler.register(signal.SIGVTALRM, sys.__stderr__, all_threads=False, chain=True)
    (thread := threading.Thread(target=rewind, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        faulthandler.unregister(signal.SIGVTALRM)
