"""Shows that two variants graded a case by the same checks, or says how they did not."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from llmeval.analysis.checks import (
    OBJECTS,
    PYTHON_RULE,
    SEMANTIC,
    WrittenMetric,
    model_choice,
    own_metrics,
)
from llmeval.core import reads
from llmeval.core.errors import ConfigError, listed, plural
from llmeval.core.jsontext import as_text, digest, dumps
from llmeval.core.rules import Rule
from llmeval.core.runs import RULE, SUBJECT, Source, VariantInfo
from llmeval.core.types import Case, Entry
from llmeval.store.spilling import Labels

_PLACEHOLDER = re.compile(r"<<([^<>:]+)")

_REMEMBERED = 1000


class Differences(NamedTuple):
    """How the later variant's checks differ, in sentences."""

    changed: list[str]
    """Each of these could hide a regression."""
    added: list[str]
    """These can only make a pass harder."""


class _Placed(NamedTuple):
    """A check under one variant. Two with the same `written` are spelt to score alike."""

    check: WrittenMetric
    turn: int | None
    written: tuple[int | None, str]

    @property
    def title(self) -> str:
        turn = "" if self.turn is None else f" of turn {self.turn + 1}"
        return f'"{self.check.label}"{turn}'


class _Finding(NamedTuple):
    changed: list[str]
    added: list[str]
    variables: dict[str | None, str]
    """Each variable that a check reads, with that check. None stands for the whole case."""


class Sameness:
    """Give it each gating case that two variants share, then ask for the `differences`."""

    def __init__(self, before: VariantInfo, after: VariantInfo) -> None:
        self._before, self._after = before, after
        self._findings: dict[str, _Finding] = {}
        self._changed = defaultdict[str, Labels](Labels)
        self._added = defaultdict[str, Labels](Labels)
        self._cases = 0
        self._gates: dict[str, bool] = {}

    def add(self, old: Entry, new: Entry) -> None:
        self._cases += 1
        own = [list(own_metrics(entry.case)) for entry in (old, new)]
        if (key := digest(own) if any(own) else "") not in self._findings:
            if len(self._findings) >= _REMEMBERED:  # each case may have metrics of its own
                self._findings.clear()
            self._findings[key] = self._compare_metrics(*own)
        finding = self._findings[key]
        for text in {*finding.changed, *self._changed_variables(finding, old.case, new.case)}:
            self._changed[text].append(new.case.label)
        for text in finding.added:
            self._added[text].append(new.case.label)
        for score in (s for attempt in old.tries for s in attempt.scores if self._before.files):
            self._gates[score.name] = self._gates.get(score.name, False) or not score.skip

    def differences(self) -> Differences:
        changed = [*self._changed_settings(), *self._changed_files()] if self._cases else []
        return Differences(changed + self._sentences(self._changed), self._sentences(self._added))

    def _sentences(self, found: dict[str, Labels]) -> list[str]:
        return [
            f"{text}."
            if len(cases) == self._cases > 1
            else f"{text}, in {plural(len(cases), 'case')}: {listed(cases, 5)}."
            for text, cases in sorted(found.items())
        ]

    def _compare_metrics(
        self,
        own_before: Iterable[tuple[int | None, Any]],
        own_after: Iterable[tuple[int | None, Any]],
    ) -> _Finding:
        old, new = _placed(self._before, own_before), _placed(self._after, own_after)
        finding = _Finding([], [], {})
        # A Python rule also counts the scores that do not gate, and may do anything with them.
        all_count = self._before.python_rule
        if not all_count:
            old = [placed for placed in old if not placed.check.skip]
        spare = Counter((placed.written, placed.check.skip) for placed in new)
        lost = set()
        for placed in old:
            if spare[placed.written, placed.check.skip] > 0:
                spare[placed.written, placed.check.skip] -= 1
                self._compare_sources(placed, finding)
            else:
                lost.add(placed.title)
                finding.changed.append(f"The metric {placed.title} {_fate(placed, new)}")
        for placed in new:
            counts = all_count or not placed.check.skip
            if counts and spare[placed.written, placed.check.skip] and placed.title not in lost:
                sentences = finding.changed if all_count else finding.added
                sentences.append(f"The metric {placed.title} was added")
        return finding

    def _compare_sources(self, placed: _Placed, finding: _Finding) -> None:
        """What a metric that is written alike on both sides depends on besides."""
        check, sides = placed.check, (self._before, self._after)
        read: list[str | None] = [*_placeholders(check)]
        if check.kind == "max_cost" and _differs("prices", *sides):
            finding.changed.append(f'"prices", which the metric {placed.title} uses, changed')
        if OBJECTS in self._before.sources:  # any of the checks may be one of them
            read.append(None)
        if key := check.source_key:
            old, new = (side.sources.get(key) for side in sides)
            if old and new and old.hash and new.hash:
                read += [None] if old.variables is None else old.variables
                if old.hash != new.hash or self._other_default_judge(check):
                    finding.changed.append(
                        f"{self._behind(check)} the metric {placed.title} changed"
                    )
            elif any(_has_hidden_parts(check, side) for side in sides):
                finding.changed.append(_unknown(f"the metric {placed.title}", old, new))
        for name in read:
            finding.variables.setdefault(name, placed.title)

    def _other_default_judge(self, check: WrittenMetric) -> bool:
        """Whether a Python metric that asked the default judge would get another."""
        old, new = (
            model_choice(side.settings.get("judge_model"), {})
            for side in (self._before, self._after)
        )
        return check.kind in ("python", "code") and old | {"model": ""} != new | {"model": ""}

    def _behind(self, check: WrittenMetric) -> str:
        if "like" in check.options:
            return f"The reviews of {check.options['like']}, or the judge, behind"
        if check.kind == "judge":
            return "The judge behind"
        if check.kind == SEMANTIC:
            return "The embedding model behind"
        other_judge = _differs("judge_model", self._before, self._after)
        return 'The Python or the "judge_model" behind' if other_judge else "The Python behind"

    def _changed_variables(self, finding: _Finding, old: Case, new: Case) -> Iterator[str]:
        if not finding.variables:
            return
        before, after = _variables(self._before, old), _variables(self._after, new)
        for read, title in finding.variables.items():
            # A recorded reply is what is being graded, and no part of the check.
            names = (before.keys() | after.keys()) - {"output"} if read is None else {read}
            verb = "may read" if read is None else "reads"
            for name in names:
                if (name in before, dumps(before.get(name))) != (
                    name in after,
                    dumps(after.get(name)),
                ):
                    yield f'The variable "{name}", which the metric {title} {verb}, changed'
            if read is None and (old.name, set(old.tags)) != (new.name, set(new.tags)):
                yield f"The name or the tags, which the metric {title} may read, changed"

    def _changed_settings(self) -> Iterator[str]:
        before, after = self._before, self._after
        if _differs("structured_output", before, after):
            yield '"structured_output" changed.'
        if _differs("user", before, after):  # an easier user would hide a regression
            yield 'The simulated "user" changed.'
        objects = before.sources.get(OBJECTS)
        if objects and not (objects.hash and objects == after.sources.get(OBJECTS)):
            yield "A metric that is a Python object changed, or cannot be read."
        if before.python_rule and after.python_rule:
            old, new = (side.sources.get(PYTHON_RULE) for side in (before, after))
            if not (old and new and old.hash and new.hash):
                yield _unknown(f'the Python rule "{before.rule_name}"', old, new) + "."
            elif old.hash != new.hash:
                yield f'The Python rule "{before.rule_name}" changed.'
        elif before.python_rule or after.python_rule or not _same_rule(before, after):
            yield f'The rule changed from "{before.rule_name}" to "{after.rule_name}".'

    def _changed_files(self) -> Iterator[str]:
        """A metric may have been renamed, so any metric's reading counts on the later side."""
        before = self._before.files
        later = {name: files for name, files in self._after.files.items() if name != SUBJECT}
        for reader, files in sorted(before.items()):
            if reader == SUBJECT or not (self._gates.get(reader, True) or self._before.python_rule):
                continue
            keys = set[str]()
            for name, own in later.items():
                may_be_same = name == reader if reader in later else name not in before
                keys.update(reads.differing(files, own, same_reader=may_be_same))
            who = "the Python rule" if reader == RULE else f'the metric "{reader}"'
            yield from (f"{reads.described(k)}, which {who} reads, changed." for k in sorted(keys))


def _placed(variant: VariantInfo, own: Iterable[tuple[int | None, Any]]) -> list[_Placed]:
    specs = [*((None, spec) for spec in variant.metrics), *own]
    checks = [(turn, WrittenMetric.read(spec)) for turn, spec in specs]
    judge = variant.settings.get("judge_model")
    return [_Placed(check, turn, (turn, check.written(judge))) for turn, check in checks]


def _fate(old: _Placed, later: list[_Placed]) -> str:
    """What became of a metric that has no equal on the later side."""
    if any(new.written == old.written and new.check.skip != old.check.skip for new in later):
        return "now gates" if old.check.skip else "is now marked skip"
    if not any(new.title == old.title for new in later):
        return "was removed"
    if old.check.kind == SEMANTIC:
        return "or its embedding model changed"
    return "or its judge's model changed" if old.check.kind == "judge" else "changed"


def _placeholders(check: WrittenMetric) -> list[str]:
    is_python = check.kind in ("python", "code")
    text = as_text(check.options.get("with") if is_python else check.options)
    if check.kind == "judge" and check.metric != "judge":
        from llmeval.judges.rubrics import RUBRICS

        text += RUBRICS[check.metric].text
    return _PLACEHOLDER.findall(text)


def _has_hidden_parts(check: WrittenMetric, variant: VariantInfo) -> bool:
    """Whether its written form leaves out something that decides its scores."""
    if check.kind != "judge" or "like" in check.options or variant.settings.get("providers"):
        return True
    return any(
        judge.get("providers") or str(judge["model"]).startswith(("python/", "<"))
        for judge in check.judges(variant.settings.get("judge_model"))
    )


def _unknown(what: str, old: Source | None, new: Source | None) -> str:
    why = "it uses code or objects that cannot be read"
    if not (old and new):
        why = "the llmeval that wrote one side did not record what is behind it"
    return f"It cannot be shown that {what} is the same: {why}"


def _variables(variant: VariantInfo, case: Case) -> dict[str, Any]:
    """A case's variables as its metrics saw them. Only an override outranks the case's own."""
    shared = variant.settings.get("vars")
    if not shared:
        return case.input
    keys = (override.partition("=")[0].lstrip("+") for override in variant.overrides)
    swept = {key.split(".")[1] for key in keys if key.startswith("vars.")} & shared.keys()
    return {**shared, **case.input, **{name: shared[name] for name in swept}}


def _differs(setting: str, before: VariantInfo, after: VariantInfo) -> bool:
    return digest(before.settings.get(setting)) != digest(after.settings.get(setting))


def _same_rule(before: VariantInfo, after: VariantInfo) -> bool:
    """Whether the earlier rule would ask as many passes of the later variant's tries."""
    try:
        return Rule.parse(before.rule_name, after.rule.total) == after.rule
    except ConfigError:
        return False
