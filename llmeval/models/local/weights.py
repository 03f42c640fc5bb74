"""Reads what follows `local/` in a model's name, and finds the GGUF file that it means."""

import glob
import os
import re
from pathlib import Path

from llmeval.core.errors import ConfigError, shown, suggest

_WORD = r"\w(?:[\w.-]{0,94}\w)?"
_ON_HUB = re.compile(
    rf"(?P<repo>{_WORD}/{_WORD})(?:@(?P<revision>{_WORD}))?(?:/(?P<file>.+\.gguf))?",
    re.ASCII | re.IGNORECASE,
)
_PART = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")


def check(spec: str, root: Path) -> str:
    """Text that identifies the weights, and changes when a file on disk does.

    Uses no network. Raises ConfigError for a malformed name or a missing or non-GGUF file.
    """
    place = _locate(spec, root)
    if not isinstance(place, Path):
        return f"hub:{spec}"
    stats = [place.with_name(name).stat() for name in parts(place.name)]
    return " ".join([str(place), *(f"{s.st_size}:{s.st_mtime_ns}:{s.st_ctime_ns}" for s in stats)])


def fetch(spec: str, root: Path) -> Path:
    """The GGUF file, downloaded and converted the first time only. Blocks; raises ConfigError."""
    place = _locate(spec, root)
    if isinstance(place, Path):
        return place
    from llmeval.models.local.hub import download

    return download(*place)


def parts(name: str) -> list[str]:
    """The names of a model's files, in order: several if it is split, and otherwise one."""
    if not (split := _PART.fullmatch(name)):
        return [name]
    stem, total = split.groups()
    return [f"{stem}-{n:05}-of-{total}.gguf" for n in range(1, int(total) + 1)] or [name]


def _locate(spec: str, root: Path) -> Path | tuple[str, str | None, str | None]:
    """A GGUF file on disk, or a hub repository with any file and revision that are named."""
    if "\0" in spec:
        raise _malformed(spec)
    path = (root / os.path.expanduser(spec)).absolute()
    hub = _ON_HUB.fullmatch(spec)
    if spec.lower().endswith(".gguf") or os.path.isfile(path):
        # A mistyped path in one of the project's folders must not be looked up on the hub.
        if not (hub and hub["file"]) or os.path.exists(root / spec.partition("/")[0]):
            files = [path.with_name(name) for name in parts(path.name)]
            for file in files:
                _require_gguf(file, spec)
            return files[0]
    elif os.path.isdir(path) and spec:
        raise ConfigError(f"model local/{spec}: {path} is a folder. Name a .gguf file.")
    if not hub:
        raise _malformed(spec)
    return hub["repo"], hub["file"], hub["revision"]


def _malformed(spec: str) -> ConfigError:
    return ConfigError(
        f"model {shown('local/' + spec)} is not a local model's name. Write "
        "local/<path>.gguf, local/<owner>/<repo> or local/<owner>/<repo>/<file>.gguf."
    )


def _require_gguf(path: Path, spec: str) -> None:
    if not os.path.isfile(path):
        near = glob.glob("*.gguf", root_dir=path.parent)
        fix = suggest(path.name, near) if near else "A relative path starts at the project folder."
        raise ConfigError(f"model local/{spec}: there is no file {path}. {fix}")
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise ConfigError(f"model local/{spec}: cannot read {path}: {error.strerror}.") from None
    if magic != b"GGUF":
        raise ConfigError(
            f"model local/{spec}: {path} is not a GGUF file. "
            "If it is a Git LFS pointer or a saved web page, download the model itself."
        )
