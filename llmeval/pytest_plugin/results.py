"""What each finished case means for its test, so that the tests are red just when the run is."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import msgspec
import pytest

from llmeval.analysis.gates import GateTally
from llmeval.analysis.summary import GateSummary
from llmeval.core.events import Progress
from llmeval.core.jsontext import dumps
from llmeval.core.rules import Rule
from llmeval.core.runs import VariantInfo
from llmeval.core.secrets import redact
from llmeval.core.types import Case, Entry
from llmeval.reports import gates
from llmeval.reports.blocks import aligned
from llmeval.reports.details import explain
from llmeval.reports.wording import inert, visible

Key = tuple[str, str]
"""A variant's label and a case's key."""

Kind = Literal["pass", "fail", "inconclusive", "not gating", "tolerated", "unfinished"]


class ItemResult(NamedTuple):
    """How one test comes out. The first line of `text` can stand alone as its reason."""

    kind: Kind
    text: str = ""

    @property
    def headline(self) -> str:
        return self.text.partition("\n")[0]

    @property
    def red(self) -> bool:
        return self.kind in ("fail", "inconclusive")

    def raise_if(self, kind: Kind) -> None:
        if self.kind == kind:
            pytest.fail(self.text, pytrace=False)


PASSED = ItemResult("pass")
UNFINISHED = ItemResult("unfinished", "The run ended before this case did.")


class VariantResults:
    """Turns one variant's finished cases into the results of their tests.

    A case that did not pass is held back until it is known whether `min_pass_rate` tolerates it.
    Even then it fails if a gate that covers it does. A gate that fails while its cases all pass is
    reported when the run ends.
    """

    def __init__(self, info: VariantInfo, cases: Iterable[Case]) -> None:
        self._info = info
        self._rule = Rule.at_least(info.min_pass_rate, sum(not case.skip for case in cases))
        self._verdicts = Counter[str]()
        self._waiting: list[Entry] = []
        self._gates = [GateTally(gate, info) for gate in info.gates]

    def add(self, progress: Progress) -> Iterator[tuple[str, ItemResult]]:
        """The results, by case key, that this finished case settles."""
        case, verdict = progress.case, progress.verdict or "inconclusive"
        entry = Entry(case, [], [progress.tries[n] for n in sorted(progress.tries)], verdict)
        if case.skip:
            yield case.key, self._explained(entry, "not gating")
            return
        self._verdicts[verdict] += 1
        for gate in self._gates:
            gate.add(entry)
        if verdict == "pass":
            yield case.key, PASSED
        else:
            self._waiting.append(entry)
        if self._waiting and (kind := self._settled()):
            results = [gate.result() for gate in self._gates] if kind != "fail" else []
            unmet = [result for result in results if result.verdict != "pass"]
            unmet.sort(key=lambda result: result.verdict != "fail")
            for entry in self._waiting:
                yield entry.case.key, self._not_passed(entry, kind, unmet)
            self._waiting.clear()

    def _not_passed(self, entry: Entry, kind: Kind, unmet: list[GateSummary]) -> ItemResult:
        gate = next((result for result in unmet if result.gate.covers(entry.case)), None)
        if gate and self._rule.need < self._rule.total:
            kind = gate.verdict
        else:
            gate = None
        unknown = kind == "fail" and entry.verdict == "inconclusive"
        return self._explained(entry, "inconclusive" if unknown else kind, gate)

    def _settled(self) -> Kind | None:
        counts, rule = self._verdicts, self._rule
        verdict = rule.verdict(counts["pass"], counts["fail"])
        if verdict == "pass":
            return None if self._gates and counts.total() < rule.total else "tolerated"
        # Where every case must pass, each speaks for itself at once.
        if verdict == "fail" or counts.total() == rule.total or rule.need == rule.total:
            return verdict
        return None

    def _explained(self, entry: Entry, kind: Kind, gate: GateSummary | None = None) -> ItemResult:
        # Secrets go before the text is shortened, which could leave half of one.
        entry = msgspec.json.decode(redact(dumps(entry)), type=Entry)
        detail = explain(self._info, entry)
        (_, tries), *rows = detail.rows
        head = f"{detail.word} {tries}"
        if gate:
            head += f". {gates.sentence(gate)}"
        elif self._rule.need < self._rule.total and not entry.case.skip:
            standing = {"tolerated": "passes", "fail": "fails"}.get(kind, "has not passed")
            head += f"; the variant {standing} at min_pass_rate {self._info.min_pass_rate:g}"
        lines = aligned([*rows, ["where", entry.case.where]])
        return ItemResult(kind, inert(visible("\n".join([head, *lines]), keep="\n")))
