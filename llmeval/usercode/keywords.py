"""One of the user's functions that takes keyword arguments, as a tool does."""

import inspect
from pathlib import Path
from types import ModuleType
from typing import Any

from llmeval.core.errors import ConfigError, shown
from llmeval.usercode.function import UserFunction
from llmeval.usercode.importing import owner, set_owner
from llmeval.usercode.loading import find


class KeywordFunction:
    """Loads `target` as `load` does. `source` is the function that the user wrote."""

    def __init__(self, target: Any, root: Path, where: str) -> None:
        self.source = source = find(target, root, where)
        try:
            self.signature = inspect.signature(source)
        except (TypeError, ValueError):
            raise ConfigError(f"{where}: {shown(target)} must be a Python function.") from None

        def spread(keywords: dict[str, Any]) -> Any:
            return source(**keywords)

        async def spread_async(keywords: dict[str, Any]) -> Any:
            return await source(**keywords)

        self._spread = spread_async if inspect.iscoroutinefunction(source) else spread
        if project := owner(source):
            set_owner(self._spread, project)
        self._function = UserFunction(self._spread, root, source)
        self.files = self._function.files

    def has_global_entry(self, key: str) -> bool:
        """Whether a global dict has this key: in its module, or in one of the project's there."""
        values = list(getattr(inspect.unwrap(self.source), "__globals__", {}).values())
        own = project.imported if (project := owner(self.source)) else {}
        for module in [value for value in values if isinstance(value, ModuleType)]:
            if module.__name__ in own:
                values += list(vars(module).values())
        return any(isinstance(value, dict) and key in value for value in values)

    async def __call__(self, keywords: dict[str, Any], timeout: float, what: str) -> Any:
        """Call it with these very objects, so that the caller sees what it changes in them."""
        return await self._function.call_other(self._spread, keywords, timeout, what)
