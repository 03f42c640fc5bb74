"""Hashes what the user's code can read: a file, a folder's list of files, or a variable."""

import fnmatch
import functools
import hashlib
import io
import os
from collections.abc import Collection, Mapping
from pathlib import Path

from llmeval.core.jsontext import DIGEST_LENGTH, digest
from llmeval.core.reads import (
    ABSENT,
    DOTENV,
    ENVIRONMENT,
    EXISTENCE,
    LISTING,
    OUTPUT,
    SET_IN,
    VARIABLE,
)
from llmeval.core.sensitivity import SYSTEM_NAME, Sensitivity, sensitivity
from llmeval.usercode import spelling

_PRESENT = "present"
_CHUNK = 1 << 20  # bytes

_set_by_code: dict[str, tuple[str | None, str]] = {}
"""Each variable that the user's code has set itself: its value before that, and the new one."""


def current_hash(root: Path, key: str, dotenvs: Collection[str] = ()) -> str | None:
    """The hash that a key of `Reads.files` would get now. None for a pipe or a device.

    `dotenvs` has the keys of the files that a variable may come from.
    """
    if key.startswith(DOTENV):
        return _PRESENT
    if key.startswith(ENVIRONMENT):
        code, _, dotenv = key.removeprefix(ENVIRONMENT).partition(SET_IN)
        return _named_variables_hash(root, code, dotenv)
    if key.startswith(VARIABLE):
        return _variable_hash(root, key.removeprefix(VARIABLE), dotenvs)
    if key.startswith(LISTING):
        folder, _, pattern = key.removeprefix(LISTING).rpartition("/")
        return _listing_hash(root / folder, pattern)
    if key.startswith(EXISTENCE):
        return _PRESENT if os.access(root / key.removeprefix(EXISTENCE), os.F_OK) else ABSENT
    if is_dotenv(key) and (root / key).is_file():
        return _dotenv_hash(root, root / key)
    return file_hash(str(root / key))


def changed_reads(root: Path, files: Mapping[str, str]) -> list[str]:
    """Those of `Reads.files` that now differ, or have come or gone."""
    dotenvs = [key for key in files if key.startswith(DOTENV)]
    inputs = {key: then for key, then in files.items() if not then.startswith(OUTPUT)}
    return sorted(key for key, then in inputs.items() if current_hash(root, key, dotenvs) != then)


def file_hash(path: str) -> str | None:
    """The same for text with either kind of line ending. None for a folder, a pipe or a device."""
    if os.path.exists(path) and not os.path.isfile(path):
        return None
    content = hashlib.blake2b(digest_size=DIGEST_LENGTH // 2)
    try:
        with open(path, "rb") as file:
            is_text = b"\0" not in file.peek()
            while chunk := file.read(_CHUNK):
                if chunk.endswith(b"\r") and file.peek()[:1] == b"\n":
                    chunk += file.read(1)
                content.update(chunk.replace(b"\r\n", b"\n") if is_text else chunk)
    except OSError:
        return ABSENT
    return content.hexdigest()


def is_dotenv(path: str) -> bool:
    """Whether a file is named as those that hold variables are, such as `.env.test`."""
    name = os.path.basename(path)
    return name.endswith(".env") or name.startswith(".env.")


def _listing_hash(folder: Path, pattern: str) -> str:
    try:
        names = fnmatch.filter(os.listdir(folder), pattern)
    except OSError:
        names = []
    shown = sorted(name for name in names if not name.startswith((".", "__pycache__")))
    return digest(shown) if shown else ABSENT  # git keeps no empty folder


def note_setting(name: str, value: str) -> None:
    """The user's code is about to set a variable. That is no change from outside."""
    _set_by_code[name] = _outside_value(name), value


def _outside_value(name: str) -> str | None:
    value = os.environ.get(name)
    before, own = _set_by_code.get(name, (value, value))
    return before if value == own else value


def _named_variables_hash(root: Path, code: str, dotenv: str) -> str:
    """Not of all that a library may load, since libraries set such variables themselves."""
    outside = (name for name in [*os.environ] if _outside_value(name) is not None)
    names = dotenv_values(root / dotenv) if dotenv else outside
    words = spelling.of_file(root / code, root)
    named = (name for name in names if words.names(name) or words.spells_prefix_of(name))
    return digest(sorted(name for name in named if not SYSTEM_NAME.fullmatch(name)))


def _variable_hash(root: Path, name: str, dotenvs: Collection[str]) -> str:
    """Which of several values wins is up to the user's library, so each of them counts."""
    files = (root / key.removeprefix(DOTENV) for key in sorted(dotenvs))
    values = [_outside_value(name), *(dotenv_values(file).get(name) for file in files)]
    compared = [_compared(root, name, value) for value in values if value is not None]
    if distinct := dict.fromkeys(value for value in compared if value is not None):
        return _slow_hash("=".join([name, *distinct]))
    return _PRESENT if compared else ABSENT


def dotenv_values(path: Path) -> Mapping[str, str | None]:
    """The variables of a dotenv file. There are none if it cannot be read."""
    import dotenv

    try:
        text = path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""
    except OSError:
        text = ""
    return dotenv.dotenv_values(stream=io.StringIO(text))


def _dotenv_hash(root: Path, path: Path) -> str:
    values = dotenv_values(path)
    return _slow_hash(digest({k: _compared(root, k, v or "") for k, v in values.items()}))


def _compared(root: Path, name: str, value: str) -> str | None:
    """What counts of a variable's value. None for a key or a URL, which may change freely."""
    if "://" in value or sensitivity(value, name) >= Sensitivity.PASSWORD:
        return None
    return value.replace(str(root), ".")


@functools.cache
def _slow_hash(text: str) -> str:
    """Any value may be a secret, so its hash is costly to try, and many values share each."""
    data = text.encode(errors="surrogatepass")
    return hashlib.scrypt(data, salt=b"llmeval", n=1 << 13, r=8, p=1, dklen=3).hex()
