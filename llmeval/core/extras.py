"""Optional libraries, which are imported only when a feature that needs one is used.

An error names the library itself. On PyPI, `llmeval[...]` is another project.
"""

import importlib
import importlib.util
from types import ModuleType

from llmeval.core.errors import ConfigError


def require(module: str, package: str, where: str) -> ModuleType:
    """Import a module, or raise a ConfigError with the command that installs its `package`.

    `where` is what needs it, such as a file or a metric's place.

    >>> require("json", "json", "cases.json").__name__
    'json'
    """
    try:
        return importlib.import_module(module)
    except ImportError as error:
        is_absent = (error.name or "").partition(".")[0] == module.partition(".")[0]
        problem = "is not installed" if is_absent else f"cannot be imported ({error})"
        raise _unusable(package, where, problem) from None


def require_installed(module: str, package: str, where: str) -> None:
    """Like `require`, for a top-level module that only a child process imports."""
    if importlib.util.find_spec(module) is None:
        raise _unusable(package, where, "is not installed")


def _unusable(package: str, where: str, problem: str) -> ConfigError:
    name, has_extras, _ = package.partition("[")
    argument = f'"{package}"' if has_extras else package
    return ConfigError(f"{where} needs {name}, which {problem}. Run: pip install {argument}")
