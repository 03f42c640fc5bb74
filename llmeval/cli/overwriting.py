"""Lets `-o` replace only a file that is empty, or an earlier output of the same kind."""

import os
import re
from pathlib import Path

from llmeval.core.errors import ConfigError

LAST_LINES = {"md": "<!-- Written by llmeval -->\n", "terminal": "\nWritten by llmeval.\n"}
"""The line that ends a text report in a file, by which it is told from the user's own text."""

RACE_JSON = "a race's result in JSON"
OPTIMIZE_JSON = "an optimization's result in JSON"

_SAMPLE = 4096  # bytes read from each end of a file
_NEVER_OUTPUT = re.compile(r"(?i)\.(ya?ml|py|env|db(-wal|-shm|-journal)?)$")
_HEADING = (
    r"(Runs\nRun +Started|Run \d+(, a race|, an optimization|, \d{4}-\d\d-\d\d"
    r"|: [\d,]+ reviews? by)|From .*\brun \d+\b)"
)


def _keys(*names: str) -> str:
    """A pattern for JSON that starts with these keys, each but the last with a scalar."""
    return r"\{\s*" + r'\s*("(\\.|[^"\\])*"|\d+),\s*'.join(f'"{name}":' for name in names)


# How each kind of output starts. The headings are for text that was redirected to a file.
_STARTS = {
    "an HTML page": r"<!doctype html>[\s\S]*style-src 'sha256-.*require-trusted-types-for",
    "a JUnit report": r'<\?xml [^>]*>\s*<testsuites name="llmeval"',
    "a baseline": _keys("llmeval_baseline"),
    "a JSON report": _keys("verdict", "overall"),
    "a JSON comparison": _keys("verdict", "before"),
    RACE_JSON: r'\{\s*"winner":\s*("(\\.|[^"\\])*"|null),\s*"within":',
    OPTIMIZE_JSON: _keys("outcome", "file"),
    "a JSON agreement report": _keys("run", "reviews"),
    "a list of suggestions": _keys("reviewer", "scale", "method"),
    "an export of tries": _keys("run", "variant", "prompt") + r"|\W?run\W+variant\W+prompt\W+model",
    "a review sheet": r'\W?case\W+prompt\W+reply\W+reviewer\W.*reply_id|\{"case":.*"reply_id":',
    "a text report": rf"(### )?{_HEADING}",
}
_ROWS = ("an export of tries", "a review sheet")
_NO_ROWS = "an empty export"


def kind_of(start: str, end: str) -> str | None:
    """Which of llmeval's outputs starts and ends like this, if any."""
    if not start:
        return _NO_ROWS
    for kind, pattern in _STARTS.items():
        if re.match(pattern, start):
            return kind
    return "a text report" if end.endswith(tuple(LAST_LINES.values())) else None


def check_replaceable(path: Path, new_kind: str | None = None) -> None:
    """Raise ConfigError unless an output of `new_kind` may be written to `path`.

    With None, the kind is not known yet, and any earlier output may be replaced.
    """
    if _NEVER_OUTPUT.search(os.path.realpath(path)):
        raise ConfigError(f"{path} is named like one of the project's own files. Write to another.")
    try:
        if not path.is_file():
            return
        start, end = _ends(path)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from None
    old_kind = kind_of(start, end)
    same = new_kind in (None, old_kind) or (new_kind == _NO_ROWS and old_kind in _ROWS)
    if not start or (old_kind and same):
        return
    problem = f"is {old_kind}, not {new_kind}" if old_kind else "is not an output of llmeval"
    raise ConfigError(f"{path} {problem}, so it was left alone. Write to another, or delete it.")


def _ends(path: Path) -> tuple[str, str]:
    """A file's start, with all of its first line, and its end."""
    with path.open("rb") as file:
        start = file.read(_SAMPLE)
        if start.startswith(b'{"case":'):  # a review's key comes after its prompt and reply
            start += file.readline()
        file.seek(max(0, path.stat().st_size - _SAMPLE))
        end = file.read()
    return _decoded(start), _decoded(end)


def _decoded(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
