"""Decides which of a project's reads the results of one function rest on.

An application and its metrics often share a module of settings, which reads once for all of them.
So a read belongs to the code that can reach the line which made it, whoever got there first.
"""

import ast
import functools
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from llmeval.core.reads import DOTENV, ENVIRONMENT, VARIABLE
from llmeval.core.sensitivity import SYSTEM_NAME
from llmeval.usercode import spelling
from llmeval.usercode.callers import Place
from llmeval.usercode.hashing import is_dotenv
from llmeval.usercode.host_modules import host_specs
from llmeval.usercode.origins import relative
from llmeval.usercode.reach import Reached
from llmeval.usercode.reading import Read

_VARIABLE_NAME = re.compile(r"[A-Z][A-Z0-9_]+")
_FILE_NAME = re.compile(r"[\w./-]{1,100}\.\w{1,8}")

_real_path = functools.cache(os.path.realpath)


class Relevance:
    """Judges reads by the top-level statements that a function can reach."""

    def __init__(self, statements: list[Reached]) -> None:
        self._statements = statements
        self._spelling = spelling.with_used_fields([s.node for s in statements])

    def of_own(self, read: Read) -> bool:
        """Whether it rests on a read that was made during one of its calls."""
        if read.is_stray and read.places and not self._reached(read.places[-1]):
            return False  # the thread works for another call
        return self._may_use(read)

    def of_shared(self, read: Read) -> bool:
        """Whether it rests on a read that was made on import, or during any call."""
        if not self._may_use(read):
            return False
        if self._may_be_lazy_setting(read):
            return True
        keeping = [place for place in read.places if self._keeps(place, read)]
        if not keeping:
            return False
        # One cached `load(name)` may serve both a prompt and a rubric.
        is_anothers = read.is_named and not self._names(read.key)
        return not (is_anothers and all(place.has_arguments for place in keeping))

    def _may_be_lazy_setting(self, read: Read) -> bool:
        """A library's object of settings may load them on first use, whoever makes that."""
        if read.key.startswith((VARIABLE, ENVIRONMENT, DOTENV)):
            return not self._spelling.packages.isdisjoint(map(str.upper, read.libraries))
        return not read.is_asked_for and self._spelling.names_file(read.key, ending=True)

    def _keeps(self, place: Place, read: Read) -> bool:
        """Whether the function may get, from this line, what the line read for other code."""
        statement = self._reached(place)
        if not (statement and statement.file):  # inline code shares no line with other code
            return False
        if isinstance(statement.node, ast.Import | ast.ImportFrom):
            return place is read.places[0]  # or else it is one of the project's, with its own lines
        return statement.may_keep or not place.has_arguments

    def _may_use(self, read: Read) -> bool:
        return read.is_asked_for or not read.key.startswith(VARIABLE) or self._names(read.key)

    def _names(self, key: str) -> bool:
        if key.startswith(VARIABLE):
            return self._spelling.names(key.removeprefix(VARIABLE))
        return key.startswith(DOTENV) or self._spelling.names_file(key)

    def _reached(self, place: Place) -> Reached | None:
        file = _real_path(place.file) if os.path.isabs(place.file) else None
        return next((s for s in self._statements if s.file == file and place.line in s.lines), None)

    def unseen(self, root: Path, watched: Collection[str]) -> Iterator[str]:
        """The keys of what its modules may have read when the host program imported them.

        No hook saw that, so each variable and file that they name counts. `watched` has the files
        of the modules that llmeval imported.
        """
        files = {s.file for s in self._statements if s.file} - set(map(_real_path, watched))
        files = files and files & {_real_path(str(s.origin)) for _, s in host_specs()}
        if not files:
            return
        named = spelling.of_trees(s.node for s in self._statements if s.file in files)
        variables = {*filter(_VARIABLE_NAME.fullmatch, named.texts)}
        if named.fields:
            yield from (ENVIRONMENT + relative(file, root) for file in files)
            variables.update(filter(self._spelling.names, os.environ))
        yield from (VARIABLE + name for name in variables if not SYSTEM_NAME.fullmatch(name))
        for text in filter(_FILE_NAME.fullmatch, named.texts):
            for path in (Path(up, text) for up in {str(root), *map(os.path.dirname, files)}):
                if os.path.isfile(path) and path.suffix != ".py" and not is_dotenv(text):
                    yield relative(path, root)
