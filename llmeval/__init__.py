"""Find out whether a change made an LLM application better or broke it.

>>> import llmeval
>>> results = llmeval.run_experiment(
...     models=["openai/gpt-6-luna"],
...     prompts={"sum": "What is <<a>> + <<b>>?"},
...     dataset=[{"a": 4, "b": 5, "expected": 9}],
...     metrics=["number"],
... )
>>> results.verdict
'pass'

Each name is imported when it is first used, so that the command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from llmeval.api.public import *  # noqa: F403

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in ("__all__", "__version__") and (name.startswith("_") or name in _PACKAGES):
            raise AttributeError(name)
        return getattr(importlib.import_module("llmeval.api.public"), name)

    def __dir__() -> list[str]:
        return list(__getattr__("__all__"))


# `from llmeval import datasets` asks for the attribute before it imports the package.
_PACKAGES = {
    *("analysis", "api", "cli", "config", "core", "datasets", "engine", "judges", "metrics"),
    *("models", "optimize", "pytest_plugin", "reports", "review", "solvers", "store", "tracing"),
    "usercode",
}
