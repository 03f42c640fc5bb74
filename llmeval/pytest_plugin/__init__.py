"""Shows a project's cases as pytest items.

Every pytest loads this module, so it only reads options. The rest is imported once one asks for it.
"""

import contextlib
import os
from pathlib import Path

import pytest

FILES = ("llmeval.yaml", "llmeval.yml")  # as in llmeval.config, which is not imported yet

real_stderr: int | None = None
"""A descriptor that pytest does not capture, for the message of `usercode.watchdog`."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("llmeval")
    group.addoption(
        "--llmeval",
        nargs="?",
        const="",
        metavar="DIR",
        help="Also run the cases of the llmeval project in DIR (default: the ini key, or here).",
    )
    group.addoption(
        "--llmeval-set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help='An override, as "llmeval run" takes them. May be repeated.',
    )
    parser.addini("llmeval", "An llmeval project's folder, to run without --llmeval.", type="paths")


def pytest_configure(config: pytest.Config) -> None:
    _keep_stderr(config)
    if path := _settings_file(config):
        from llmeval.pytest_plugin.hooks import Plugin

        config.addinivalue_line("markers", "llmeval: a case of an llmeval project")
        config.pluginmanager.register(Plugin(config, path), "llmeval-project")


def _keep_stderr(config: pytest.Config) -> None:
    """Copy the real standard error now, while pytest is not capturing it."""
    global real_stderr
    if real_stderr is None:
        with contextlib.suppress(OSError):
            real_stderr = os.dup(2)
            config.add_cleanup(_close_stderr)


def _close_stderr() -> None:
    global real_stderr
    if real_stderr is not None:
        os.close(real_stderr)
        real_stderr = None


def _settings_file(config: pytest.Config) -> Path | None:
    """The llmeval.yaml of the project that the flag, a test id or the ini key asks for."""

    def absolute(path: str | Path) -> Path:
        return Path(os.path.abspath(config.invocation_params.dir / path))

    flag, configured = config.getoption("llmeval"), [*map(absolute, config.getini("llmeval"))]
    paths = [absolute(argument.partition("::")[0]) for argument in config.args]
    folders = {path.parent for path in paths if path.name in FILES}
    if flag:
        folders.add(absolute(flag).parent if Path(flag).name in FILES else absolute(flag))
    elif flag is not None:
        folders = folders or set(configured) or {absolute(".")}
    elif config.args_source is config.ArgsSource.TESTPATHS:
        folders.update(configured)
    else:
        folders.update(f for f in configured if any(map(f.is_relative_to, paths)))
    if len(folders) > 1:
        names = " and ".join(sorted(map(str, folders)))
        raise pytest.UsageError(f"llmeval runs one project at a time, but was given {names}.")
    if not folders:
        if config.getoption("llmeval_set") and not configured:
            raise pytest.UsageError("--llmeval-set needs a project. Add --llmeval=DIR.")
        return None
    folder = folders.pop()
    for name in FILES:
        if (folder / name).is_file():
            return folder / name
    raise pytest.UsageError(f"There is no llmeval.yaml in {folder}. Name it with --llmeval=DIR.")
