"""Starts to watch OpenTelemetry's tracers once the application has imported them, and no sooner."""

import functools
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

API, SDK = "opentelemetry.trace", "opentelemetry.sdk.trace"


@functools.cache
def install() -> None:
    """Watch the modules that are imported already, and the others when they are."""
    sys.meta_path.insert(0, _Finder())
    for name in API, SDK:
        if module := sys.modules.get(name):
            _watch(module)


def _watch(module: ModuleType) -> None:
    if module.__name__ in (API, SDK):
        from llmeval.tracing import otel

        (otel.watch_api if module.__name__ == API else otel.watch_sdk)(module)


class _Finder:
    """Finds nothing by itself. It has the usual loader call `_watch` when it is done."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in (API, SDK):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec and spec.loader:
                execute = spec.loader.exec_module
                spec.loader.exec_module = functools.partial(_execute_and_watch, execute)  # type: ignore[method-assign]
                return spec
        return None


def _execute_and_watch(execute: Callable[[ModuleType], None], module: ModuleType) -> None:
    execute(module)
    _watch(module)
