"""The tree that pytest shows: `llmeval.yaml::variant::case`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import pytest

from llmeval import usercode
from llmeval.core.errors import LlmevalError
from llmeval.core.jsontext import as_text, digest
from llmeval.core.secrets import redact
from llmeval.core.types import Case
from llmeval.pytest_plugin.background import BackgroundRun
from llmeval.pytest_plugin.environment import Environment
from llmeval.pytest_plugin.results import UNFINISHED, ItemResult, Key
from llmeval.reports.details import inputs
from llmeval.reports.wording import inert, visible

_LONGEST_NAME = 40  # of those made from a case's input


class Project(pytest.File):
    """The node for llmeval.yaml. Collecting it checks the project, with no key and no call."""

    run: BackgroundRun
    environment: Environment

    def collect(self) -> Iterator["VariantNode"]:
        try:
            with self.environment.set_aside():
                items = self.run.prepared.plan.items
        except LlmevalError as error:
            raise self.CollectError(inert(str(error))) from None
        finally:
            usercode.end_run()  # ordinary tests come first, and may have modules of the same names
        names = _ids({info.label: info.label for _, info, _ in items})
        for _, info, cases in items:
            node = VariantNode.from_parent(self, name=names[info.label])
            node.label, node.cases = info.label, cases
            yield node


class VariantNode(pytest.Collector):
    label: str
    cases: Iterable[Case]

    def collect(self) -> Iterator["CaseItem"]:
        names = _ids({case.key: case.name or _name_from_input(case) for case in self.cases})
        for case in self.cases:
            item = CaseItem.from_parent(self, name=names[case.key])
            item.key = self.label, case.key
            item.extra_keyword_matches.update(case.tags)
            item.add_marker("llmeval")
            yield item


class CaseItem(pytest.Item):
    """One case as a test. An inconclusive one raises in setup, which pytest calls an error."""

    key: Key
    result = UNFINISHED

    def receive(self, result: ItemResult) -> None:
        self.result = result
        if result.kind == "not gating":  # `pytest.skip` would name this file as the case's place
            self.add_marker(pytest.mark.skip(reason=f"{self.name}: {result.headline}"))

    def setup(self) -> None:
        self.result.raise_if("inconclusive")

    def runtest(self) -> None:
        if self.result.kind == "tolerated":
            pytest.xfail(self.result.headline)
        if self.result.kind != "pass":
            pytest.fail(self.result.text, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.name} in {inert(visible(redact(self.key[0])))}"


def _name_from_input(case: Case) -> str:
    """A name made from a case's input. Its position could change, and mislead --lf."""
    values = [value for _, value in inputs(case)] + [turn.user for turn in case.turns]
    words = re.sub(r"[\s!-,/:-@\[-^`{-~]+", "-", redact(" ".join(map(as_text, values))))
    return words[:_LONGEST_NAME].strip("-") or "case"


def _ids(names: dict[str, str]) -> dict[str, str]:
    """Names that pytest can read back as an argument. Equal ones get a hash of their key."""
    safe = {
        key: re.sub("::+", ":", visible(redact(name))).replace("[", "(").replace("]", ")")
        for key, name in names.items()
    }
    counts = Counter(safe.values())
    return {k: name if counts[name] == 1 else f"{name}-{digest(k)[:8]}" for k, name in safe.items()}
