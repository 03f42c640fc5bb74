"""Metrics on how well the retrieved documents are ranked, as trec_eval defines them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, ClassVar

from msgspec import UNSET
from msgspec.structs import replace

from llmeval.core.errors import ConfigError, LlmevalError, listed, plural, shown
from llmeval.core.jsontext import as_text
from llmeval.core.parse import about
from llmeval.core.steps import read_documents
from llmeval.core.transcript import context_of, moments
from llmeval.core.types import Document, Reply
from llmeval.metrics.base import Evidence
from llmeval.metrics.checks import CheckResult, Scaled
from llmeval.metrics.samples import Sample
from llmeval.metrics.structure import decoded, items_in
from llmeval.metrics.targets import CaseText, plain_spelling, several

NO_CONTEXT = (
    "the subject did not report what it retrieved. Return it in llmeval.Reply(text, "
    'context=[...]), record it under "context", or check the path "context" of an endpoint or a '
    "command. An empty list means nothing."
)
_WANTED = "the relevant ids, as a list or as a mapping of ids to numbers; [] means that none is"
_SEPARATED_IDS = re.compile(r"[^\s,;]+(?:\s*[,;]\s*[^\s,;]+)+")

Grades = dict[str, float]
"""How relevant each relevant document is, by its id. Every grade is above 0."""


def retrieved(sample: Sample) -> list[Document] | None:
    """The documents behind this reply, best first; None if they are not known.

    In a conversation they are those of the latest turn that retrieved any.
    """
    _, _, whole = sample.from_the_start()
    for moment in reversed(moments([], whole)):
        turn = moment.reply
        searches = [step for step in turn.steps or () if step.kind == "retrieval"]
        if turn.context is None and any(step.documents is None for step in searches):
            return None
        if (documents := context_of(turn)) is not None or turn.unreported:
            return documents
    return None


class _Ranking(Scaled, frozen=True):
    compares_data: ClassVar[bool] = True
    reads_steps: ClassVar[bool] = True
    needs: ClassVar[Evidence | None] = "context"

    value: Annotated[
        Any, about("The relevant ids, or a mapping of ids to grades. Default: the case's expected.")
    ] = UNSET
    k: Annotated[int, about("Count only the first k documents.", ge=1)] | None = None

    @classmethod
    def short_form(cls, value: Any, where: str) -> dict[str, Any]:
        if type(getattr(value, "value", value)) in (int, float):
            raise ConfigError(
                f"{where} is {value}, which could be k, pass_at or an id. Name it, as in "
                "{k: 5, pass_at: 0.8, value: [7]}."
            )
        return super().short_form(value, where)

    def aim(self, target: Any) -> Grades:
        if isinstance(target, str) and target.lstrip().startswith("{"):
            target = decoded(target)
        if isinstance(target, Mapping):
            grades = {_id(key): _grade(grade) for key, grade in target.items()}
            return {key: grade for key, grade in grades.items() if grade > 0}
        return dict.fromkeys(_relevant_ids(target), 1)

    def about_part(self, sample: Sample) -> Sample:
        items = items_in(sample.data)
        documents = read_documents([_id(x) if type(x) in (int, float) else x for x in items])
        return replace(sample, reply=Reply(context=documents), before=(), earlier_steps=None)

    def measure(self, gains: Sequence[float], grades: Grades) -> float:
        """The score, from 0 to 1. `gains` has the grade that each rank earned."""
        raise NotImplementedError

    def __call__(self, sample: Sample, target: Grades) -> CheckResult:
        if (documents := retrieved(sample)) is None:
            raise LlmevalError(NO_CONTEXT)
        if not target:
            return CheckResult(None, None, "no document is relevant, so there is nothing to find")
        unseen = dict(target)
        # A repeated id takes up its rank, but earns nothing.
        gains = [unseen.pop(_known_as(document, target), 0) for document in documents[: self.k]]
        return self.result(self.measure(gains, target), self._reason(gains, list(unseen)))

    def _reason(self, gains: Sequence[float], missed: list[str]) -> str:
        ranks = [str(rank) for rank, gain in enumerate(gains, 1) if gain]
        among = f"the first {self.k}" if self.k else f"{len(gains):,} retrieved"
        relevant = plural(len(ranks) + len(missed), "relevant document")
        reason = f"found {len(ranks):,} of {relevant} in {among}"
        if ranks:
            reason += f", at {'rank' if len(ranks) == 1 else 'ranks'} {listed(ranks, 5)}"
        if missed:
            reason += f"; missed {listed([shown(name, 40) for name in missed[:4]] + missed[4:])}"
        return reason


class Recall(_Ranking, frozen=True):
    """The share of the relevant documents that were retrieved."""

    def measure(self, gains: Sequence[float], grades: Grades) -> float:
        return _hits(gains) / len(grades)


class Precision(_Ranking, frozen=True):
    """The share of the retrieved documents, or of the first k places, that is relevant."""

    def measure(self, gains: Sequence[float], grades: Grades) -> float:
        return _hits(gains) / (self.k or len(gains) or 1)


class Mrr(_Ranking, frozen=True):
    """One over the rank of the first relevant document."""

    def measure(self, gains: Sequence[float], grades: Grades) -> float:
        return next((1 / rank for rank, gain in enumerate(gains, 1) if gain), 0)


class Ndcg(_Ranking, frozen=True):
    """The grades of the retrieved documents, discounted by rank, against the best order's."""

    def measure(self, gains: Sequence[float], grades: Grades) -> float:
        best = sorted(grades.values(), reverse=True)[: self.k]
        return _discounted(gains) / _discounted(best)


def _hits(gains: Iterable[float]) -> int:
    return sum(gain > 0 for gain in gains)


def _discounted(gains: Iterable[float]) -> float:
    return sum(gain / math.log2(rank + 1) for rank, gain in enumerate(gains, 1))


def _id(value: Any) -> str:
    """An id as text. 7, 7.0 and "7" are one id, and "007" is another."""
    text = as_text(value).strip()
    return plain_spelling(CaseText(text)) if text.endswith(".0") else text


def _grade(value: Any) -> float:
    try:
        grade = float(value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(_WANTED) from None
    if not abs(grade) < 1e100:
        raise ValueError(_WANTED)
    return grade


def _relevant_ids(target: Any) -> list[str]:
    """The ids in a list, or in a cell that spells one or has them between commas or semicolons."""
    if isinstance(target, set | frozenset):
        target = sorted(target, key=str)
    if isinstance(target, str):
        text = target.strip()
        is_separated = _SEPARATED_IDS.fullmatch(text) and not text.startswith("[")
        target = re.split("[,;]", text) if is_separated else CaseText(text)
    if target in ([], (), "[]"):
        return []
    if isinstance(target, list | tuple):
        target = [item.get("id") if isinstance(item, Mapping) else item for item in target]
    try:
        items = several(target)
    except ValueError:
        raise ValueError(_WANTED) from None
    if any(item is None or isinstance(item, bool) or not _id(item) for item in items):
        raise ValueError(_WANTED)
    return [_id(item) for item in items]


def _known_as(document: Document, relevant: Grades) -> str:
    """A document's id, or its text if that is how the relevant ones are given."""
    text = _id(document if isinstance(document, str) else document.get("text") or "")
    if not isinstance(document, str) and document.get("id") is not None:
        own_id = _id(document["id"])
        return text if own_id not in relevant and text in relevant and _is_prose(text) else own_id
    is_bare_id = isinstance(document, str) and not _is_prose(text)
    if is_bare_id or text in relevant or any(map(_is_prose, relevant)):
        return text
    raise LlmevalError(
        f"the retrieved document {shown(text, 40)} has no id, so it cannot be told whether it is "
        'relevant. Report each one as {"id": ..., "text": ...}.'
    )


def _is_prose(text: str) -> bool:
    """Whether it has several words, or a full stop of a script that puts no spaces between them."""
    return bool(re.search(r"[\s。]", text))
