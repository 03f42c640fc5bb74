"""Works out what an endpoint or a command is made of, so that an edit to it is noticed."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from llmeval.core import keys
from llmeval.core.application_secrets import without_credentials
from llmeval.core.errors import ConfigError, shown
from llmeval.core.jsontext import plain
from llmeval.core.parse import inside
from llmeval.core.settings import ApplicationSettings
from llmeval.usercode.hashing import file_hash
from llmeval.usercode.sources import imported_names

_SCRIPTS = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
_SCRIPT_ENDINGS = ("", *_SCRIPTS, ".json", "/index.js", "/index.ts")
_SCRIPT_IMPORT = re.compile(rb"""\b(?:from|import|require)\s*\(?\s*["'](\.\.?/[^"'\n]*)["']""")
_MODULE_ENDINGS = (".py", "/__init__.py", "/__main__.py")


def definition_hash(definition: ApplicationSettings, files: dict[str, str]) -> str:
    """Changes with whatever could change a reply, but not with a new token."""
    written = plain(replace(definition, idempotent=None))
    return keys.definition_key(without_credentials(written), files)


def project_files(definition: ApplicationSettings, root: Path, where: str) -> dict[str, str]:
    """The hash of each file that a definition names, or that those import, by its path."""
    named = list(_in_command(definition.command or [], root))
    left_out: set[Path] = set()
    for pattern in definition.files:
        if pattern.startswith("!"):
            left_out.update(_matches(pattern[1:], root))
        elif found := _matches(pattern, root):
            named += found
        else:
            raise ConfigError(
                f"{inside(where, 'files')} has {shown(pattern)}, which matches no file."
            )
    return {
        Path(os.path.relpath(path, root)).as_posix(): file_hash(str(path)) or ""
        for path in sorted(_with_imports(named, root) - left_out)
        if not _is_environment(path)
    }


def _in_command(words: list[str], root: Path) -> Iterator[Path]:
    """The paths that a command's words could stand for. A program on PATH is not the project's."""
    for before, word in zip(["", *words], words, strict=False):
        if before == "-m":
            yield from _modules([word], [root])
        path = root / (word.partition("=")[2] if word.startswith("-") else word)
        if path.is_relative_to(root):  # as one that starts with "../" is
            yield path


def _matches(pattern: str, root: Path) -> list[Path]:
    """The files that a pattern names. A folder stands for all that it holds, but hidden files."""
    if os.path.isdir(root / pattern):
        pattern = f"{glob.escape(pattern)}/**"
    found = (root / name for name in glob.glob(pattern, root_dir=root, recursive=True))
    return [_normal(path) for path in found if path.is_file() and "__pycache__" not in path.parts]


def _with_imports(paths: Iterable[Path], root: Path) -> set[Path]:
    found: set[Path] = set()
    pending = list(paths)
    while pending:
        path = _normal(pending.pop())
        if path not in found and os.path.isfile(path):
            found.add(path)
            pending += _imports(path, root)
    return found


def _imports(path: Path, root: Path) -> list[Path]:
    """The paths that the imports of a Python, JavaScript or TypeScript file could stand for."""
    if path.suffix not in (".py", *_SCRIPTS) or not os.access(path, os.R_OK):
        return []
    source = path.read_bytes()
    if path.suffix == ".py":
        return _modules(imported_names(source), [root, path.parent])
    names = {os.fsdecode(name) for name in _SCRIPT_IMPORT.findall(source)}
    names |= {name.removesuffix(".js") for name in names}  # TypeScript names what it compiles to
    return [path.parent / f"{name}{ending}" for name in names for ending in _SCRIPT_ENDINGS]


def _modules(names: list[str], folders: list[Path]) -> list[Path]:
    stems = [name.replace(".", "/") for name in names]
    return [up / f"{stem}{end}" for stem in stems for up in folders for end in _MODULE_ENDINGS]


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path))


def _is_environment(path: Path) -> bool:
    """Secrets and a virtual environment's programs differ from one machine to the next."""
    is_dotenv = path.name.startswith(".env.") or path.name.endswith(".env")
    return is_dotenv or os.path.isfile(path.parent.parent / "pyvenv.cfg")
