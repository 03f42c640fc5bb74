"""Joins a project to a pytest session: its items, the run behind them, and the exit status."""

import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest
from _pytest.skipping import evaluate_skip_marks, evaluate_xfail_marks

from llmeval.pytest_plugin.background import BackgroundRun
from llmeval.pytest_plugin.environment import Environment
from llmeval.pytest_plugin.nodes import CaseItem, Project
from llmeval.pytest_plugin.results import UNFINISHED
from llmeval.pytest_plugin.workers import RemoteRun, serve


class Plugin:
    """The hooks for a session that has a project.

    Under xdist, only the controller starts its run, and the workers ask it for results.
    """

    def __init__(self, config: pytest.Config, path: Path) -> None:
        self._path = path
        self._run = BackgroundRun(
            path.parent, config.getoption("llmeval_set"), config.getoption("maxfail")
        )
        channel = getattr(config, "workerinput", {}).get("llmeval")
        self._source = RemoteRun(channel) if channel else self._run
        self._environment = Environment()
        self._started = False

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["llmeval"] = serve(self._run, node.gateway)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> Project | None:
        named = file_path == self._path and parent.session.isinitpath(file_path)
        return self._project(parent) if named else None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """Add the project last, rather than find it: `testpaths` and the like could hide it."""
        report = yield
        if isinstance(collector, pytest.Session) and not collector.isinitpath(self._path):
            report.result.append(self._project(collector))
        return report

    def _project(self, parent: pytest.Collector) -> Project:
        nodeid = Path(os.path.relpath(self._path, parent.config.rootpath)).as_posix()
        project = Project.from_parent(parent, path=self._path, nodeid=nodeid)
        project.run, project.environment = self._run, self._environment
        return project

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool | None:
        """Wait for the item's case. The first item starts the run, for all that were selected."""
        if not isinstance(item, CaseItem) or not _will_run(item):
            return None
        if not self._started:
            self._started = True
            items = [i for i in item.session.items if isinstance(i, CaseItem) and _will_run(i)]
            self._environment.apply()
            self._source.start({i.key: evaluate_xfail_marks(i) is None for i in items})
        item.receive(self._source.result(item.key))
        if item.result != UNFINISHED:
            return None
        # Like any test after -x, it gets no report. A skip would make --lf forget its failure.
        _pass_over(item, nextitem)
        return True

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        """After the last case, wait for the run's end, so that no later test's mocks reach it."""
        if self._started and isinstance(item, CaseItem) and not isinstance(nextitem, CaseItem):
            result = self._source.result(None)
            self._environment.withdraw()
            result.raise_if("inconclusive")

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self) -> None:
        if self._session.shouldfail or self._session.shouldstop:
            self._run.stop()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._run.close()
        self._environment.withdraw()
        if self._run.error:
            session.exitstatus = pytest.ExitCode.INTERRUPTED  # as for an error in collection
        elif self._run.cut_short and not session.exitstatus:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._run.conclusion:
            terminalreporter.section("llmeval")
        for line in self._run.conclusion:
            terminalreporter.line(line)


def _pass_over(item: pytest.Item, nextitem: pytest.Item | None) -> None:
    """Set an item up and tear it down with no report, so that pytest is ready for the next."""
    hooks, ending = item.ihook, (pytest.exit.Exception, KeyboardInterrupt)
    pytest.CallInfo.from_call(lambda: hooks.pytest_runtest_setup(item=item), "setup", ending)
    pytest.CallInfo.from_call(
        lambda: hooks.pytest_runtest_teardown(item=item, nextitem=nextitem), "teardown", ending
    )


def _will_run(item: pytest.Item) -> bool:
    """False for an item that a mark or an option keeps from running: no request is sent for it."""
    xfail = evaluate_xfail_marks(item)
    held_back = evaluate_skip_marks(item) or (xfail and not xfail.run)
    return not held_back and not item.config.getoption("setuponly", False)
