"""One of the user's functions, with a log of what it reads."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from llmeval.usercode.calling import call
from llmeval.usercode.copying import copied
from llmeval.usercode.importing import owner, set_owner
from llmeval.usercode.loading import files_read_on_import
from llmeval.usercode.reading import Reads

FileChange = tuple[str, str | None]
"""A key of `core.reads` and its hash. None means that the code itself changes that thing."""


class UserFunction:
    """Calls one of the user's functions, and lists in `files` what it has read.

    If `function` is only a wrapper, `source` is the function or snippet that the user wrote.
    """

    def __init__(self, function: Callable[[Any], Any], root: Path, source: Any = None) -> None:
        self._function = function
        self.files: list[FileChange] = [*files_read_on_import(source or function).items()]
        """Only ever appended to, from any thread."""
        self._reads = Reads(root, lambda path, content: self.files.append((path, content)))

    async def __call__(
        self, argument: Any, timeout: float, what: str, keywords: Mapping[str, Any] | None = None
    ) -> Any:
        """Call it with a copy, so that what it changes affects nothing else. See `call`."""
        function = self._function
        if keywords:
            function = functools.partial(function, **copied(keywords))
            if project := owner(self._function):
                set_owner(function, project)
        return await self.call_other(function, copied(argument), timeout, what)

    async def call_other(
        self, function: Callable[[Any], Any], argument: Any, timeout: float, what: str
    ) -> Any:
        """Call something that runs more of its code, such as the generator that it returned."""
        with self._reads.watching():
            return await call(function, argument, timeout, what)
