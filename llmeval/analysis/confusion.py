"""Counts which label was given for which, where a variant's expectations are a few labels."""

from contextlib import suppress
from typing import Any, Self

from msgspec import UNSET

from llmeval.analysis.summary import Confusion
from llmeval.core import jsontext, stats
from llmeval.core.types import Entry

MAX_LABELS = 12
_LONGEST = 40


def _label(value: Any) -> str | None:
    """A short scalar as text, alone or as a mapping's only value."""
    if isinstance(value, dict) and len(value) == 1:
        [value] = value.values()
    if value is UNSET or isinstance(value, dict | list):
        return None
    text = jsontext.as_text(value)
    return text if 0 < len(text) <= _LONGEST else None


def _loosely(text: str) -> str:
    return text.strip(" \t\r\n.!\"'`*").casefold()


class ConfusionTally:
    """Counts the labels that replies give, apart from case, quotes and a full stop."""

    def __init__(self, labels: list[str]) -> None:
        self._labels = labels
        self._index = {_loosely(label): i for i, label in enumerate(labels)}
        self._index |= {label: i for i, label in enumerate(labels)}
        self._counts = [[0] * (len(labels) + 1) for _ in labels]

    @classmethod
    def of(cls, expectations: list[Any], cases: int) -> Self | None:
        """A tally, if these distinct expectations look like classes: two cases or more to each."""
        found = [_label(value) for value in expectations]
        labels = sorted({label for label in found if label})
        few = len(labels) >= 2 and len(found) <= min(MAX_LABELS, cases // 2)
        return cls(labels) if few and all(found) else None

    def add(self, entry: Entry) -> None:
        if (expected := _label(entry.case.expected)) is None:
            return
        row = self._index[expected]
        for attempt in entry.tries:
            if attempt.reply and attempt.status in ("pass", "fail"):
                column = self._given(attempt.reply.text, entry.case.expected)
                if column is None:  # a metric such as `number` may find the label within the reply
                    column = row if attempt.status == "pass" else -1
                self._counts[row][column] += 1

    def _given(self, text: str, expected: Any) -> int | None:
        if isinstance(expected, dict):
            with suppress(ValueError, LookupError, TypeError):
                text = _label(jsontext.loads(jsontext.unfenced(text))[next(iter(expected))]) or ""
        return self._index.get(text, self._index.get(_loosely(text)))

    def result(self) -> Confusion | None:
        if not any(map(any, counts := self._counts)):
            return None
        precision, recall, f1 = [], [], []
        for index, row in enumerate(counts):
            right, expected, given = row[index], sum(row), sum(each[index] for each in counts)
            precision.append(right / given if given else None)
            recall.append(right / expected if expected else None)
            f1.append(2 * right / (given + expected) if given + expected else None)
        macro_f1 = stats.mean(value for value in f1 if value is not None)
        return Confusion(self._labels, counts, precision, recall, f1, macro_f1)
