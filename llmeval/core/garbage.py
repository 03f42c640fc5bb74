"""Has Python look for cycles less often. At its own threshold that takes up to a third of a run."""

import contextlib
import gc
import threading
from collections.abc import Iterator

YOUNG_OBJECTS = 50_000

_lock = threading.Lock()
_runs = 0
_usual: tuple[int, int, int] = gc.get_threshold()


@contextlib.contextmanager
def collected_less_often() -> Iterator[None]:
    """The host program gets its own threshold back when the last of its runs has ended."""
    global _runs, _usual
    with _lock:
        if not _runs:
            _usual = gc.get_threshold()
            if 0 < _usual[0] < YOUNG_OBJECTS:
                gc.set_threshold(YOUNG_OBJECTS)
        _runs += 1
    try:
        yield
    finally:
        with _lock:
            _runs -= 1
            if not _runs:
                gc.set_threshold(*_usual)
