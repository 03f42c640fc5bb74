"""One of the user's functions, with a log of what it reads."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from llmeval.core.reads import OUTPUT
from llmeval.usercode.calling import call
from llmeval.usercode.copying import copied
from llmeval.usercode.importing import owner, set_owner
from llmeval.usercode.loading import origin, unseen_reads
from llmeval.usercode.reading import Read, Reads

FileChange = tuple[str, str | None]
"""A key of `core.reads` and its hash. None means that the code itself changes that thing."""


class UserFunction:
    """Calls one of the user's functions, and lists in `files` what it has read.

    That includes what a module that it uses has read for it on import, or for another function.
    If `function` is only a wrapper, `source` is the function or snippet that the user wrote.
    """

    def __init__(self, function: Callable[[Any], Any], root: Path, source: Any = None) -> None:
        self._function = function
        self.files: list[FileChange] = []
        """Only ever appended to."""
        self._hashes: dict[str, str | None] = {}
        self._outputs: set[str] = set()
        self._own: list[Read] = []
        self._reads = Reads(root, self._own)
        project, self._relevance = origin(source or function)
        self._shared = project.log if project else []
        self._own_taken = self._shared_taken = 0
        self._reads.assume(unseen_reads(source or function, root))
        self._take_new_reads()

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
        try:
            with self._reads.watching():
                return await call(function, argument, timeout, what)
        finally:
            self._take_new_reads()

    def _take_new_reads(self) -> None:
        own, shared = self._own[self._own_taken :], self._shared[self._shared_taken :]
        self._own_taken += len(own)
        self._shared_taken += len(shared)
        for read in own:
            if read.hash is None:  # its own log or cache
                self._list(read.key, None)
            elif not self._relevance or self._relevance.of_own(read):
                self._add(read.key, read.hash)
        for read in shared:
            if read.hash is None:
                self._outputs.add(read.key)
                if known := self._hashes.get(read.key):
                    self._add(read.key, known)
            elif self._relevance and self._relevance.of_shared(read):
                self._add(read.key, read.hash)

    def _add(self, key: str, content: str) -> None:
        if self._hashes.get(key, content) is not None:
            is_output = key in self._outputs and not content.startswith(OUTPUT)
            self._list(key, OUTPUT + content if is_output else content)

    def _list(self, key: str, content: str | None) -> None:
        if content != self._hashes.get(key):
            self.files.append((key, content))
        self._hashes[key] = content
