"""Finds the modules that the host program imported itself, and that a project must not use.

The host is the script, notebook or pytest session that calls llmeval. A project shares the host's
copy of one of its files while that is current, so that the host's settings and mocks apply.
"""

import os
import struct
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from llmeval.usercode.origins import is_library

_first_seen: dict[str, tuple[ModuleSpec, bytes | None]] = {}
"""By file: the import that was seen, and its source then; None if it was already out of date."""


def conflicting(folders: Sequence[str]) -> set[str]:
    """The host's modules that hide a different file in these folders, or have been edited."""
    specs = dict(host_specs())
    packages = {name.partition(".")[0] for name in specs}
    in_project = {name: spec for name in packages if (spec := PathFinder.find_spec(name, folders))}
    other, shared = set(), set()
    for name, spec in specs.items():
        if own := in_project.get(package := name.partition(".")[0]):
            if _comes_from(spec, own):
                shared.add(package)
            elif own.origin or _is_namespace(package):  # a bare folder hides no real module
                other.add(package)
    if any(_is_edited(spec) for name, spec in specs.items() if name.partition(".")[0] in shared):
        other |= shared  # all of them, as each may hold on to parts of the edited one
    return {name for name in list(sys.modules) if name.partition(".")[0] in other}


def host_specs() -> Iterator[tuple[str, ModuleSpec]]:
    """The imported modules that are files of the user's."""
    for name, module in list(sys.modules.items()):
        try:
            spec = object.__getattribute__(module, "__spec__")  # wakes no lazy module
        except AttributeError:
            continue
        is_file = isinstance(spec, ModuleSpec) and spec.has_location
        if is_file and name != "__main__" and not is_library(spec.origin):
            yield name, spec


def _is_namespace(package: str) -> bool:
    return getattr(sys.modules.get(package), "__file__", None) is None


def _comes_from(spec: ModuleSpec, package: ModuleSpec) -> bool:
    file = Path(str(spec.origin)).resolve()
    places = [*(package.submodule_search_locations or [str(package.origin)])]
    return any(file.is_relative_to(Path(place).resolve()) for place in places)


def _is_edited(spec: ModuleSpec) -> bool:
    file = str(spec.origin)
    try:
        source = Path(file).read_bytes()
    except OSError:
        return True
    if file not in _first_seen or _first_seen[file][0] is not spec:  # a reload makes a new spec
        _first_seen[file] = spec, None if _bytecode_is_older(spec) else source
    return _first_seen[file][1] != source


def _bytecode_is_older(spec: ModuleSpec) -> bool:
    """Whether a module's source has another time or size than its bytecode recorded."""
    try:
        with open(spec.cached or "", "rb") as file:
            flags, modified, size = struct.unpack("<4xIII", file.read(16))
        now = os.stat(str(spec.origin))
    except (OSError, struct.error):
        return False
    return not flags and (modified, size) != (int(now.st_mtime), now.st_size)
