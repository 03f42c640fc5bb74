"""A prompt that a search tries, how it did on a case, and what a search may ask of its run."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from msgspec.structs import replace

from llmeval.core.placeholders import Template
from llmeval.core.secrets import redact
from llmeval.core.types import Case, Try
from llmeval.core.variants import MessageTemplate, Prompt

_MOST_UNSCORED = 0.25


class Example(NamedTuple):
    """A training case with a right answer. `values` lacks the variables that all cases share."""

    case: Case
    values: dict[str, Any]
    answer: str


class Candidate(NamedTuple):
    """Instructions, and the examples that go before their last message."""

    instructions: Prompt
    examples: tuple[Example, ...] = ()

    def prompt(self) -> Prompt | None:
        """The whole prompt; None if an example cannot be written as plain text."""
        if not self.examples:
            return self.instructions
        *opening, question = self.instructions.messages
        braces, where = self.instructions.braces, question.where
        asking, answering = (Template(t, where, braces=braces) for t in (question.content, "<<a>>"))
        for example in self.examples:
            for role, filled in (
                ("user", asking.partly_filled(example.values)),
                ("assistant", answering.partly_filled({"a": example.answer})),
            ):
                if filled is None or not is_writable(filled.text):
                    return None
                opening.append(MessageTemplate(role, filled.text, where))
        return replace(self.instructions, messages=(*opening, question))


def is_writable(text: str) -> bool:
    """Whether text may be a message in a prompt's file: not blank, Unicode, and with no secret."""
    return bool(text.strip()) and redact(text) == text.encode(errors="replace").decode()


class Graded(NamedTuple):
    """A case under one candidate. Of its `total` tries, some may be errors or never be made."""

    case: Case
    tries: Sequence[Try]
    total: int

    @property
    def low(self) -> float:
        """Its share of passes, if every try without a verdict had failed."""
        return sum(attempt.status == "pass" for attempt in self.tries) / self.total

    @property
    def high(self) -> float:
        """Its share of passes, if every try without a verdict had passed."""
        failed = sum(attempt.status == "fail" for attempt in self.tries)
        return (self.total - failed) / self.total

    @property
    def share(self) -> float | None:
        """Its share of passes among the tries with a verdict; None if no try has one."""
        verdicts = [attempt.status for attempt in self.tries if attempt.status in ("pass", "fail")]
        return verdicts.count("pass") / len(verdicts) if verdicts else None

    @property
    def is_scored(self) -> bool:
        return self.low == self.high


def is_mostly_scored(found: Sequence[Graded]) -> bool:
    """Whether a prompt has so few errors on these cases that it counts as tried."""
    return sum(not graded.is_scored for graded in found) <= _MOST_UNSCORED * len(found)


def lead(candidate: Sequence[Graded], original: Sequence[Graded]) -> float:
    """How many more of the original's cases a candidate passes.

    A case with no verdict under either prompt says nothing of them, and is left out. A case that
    the candidate was not given counts as its fail, as does each error of one with many.
    """
    is_tried = is_mostly_scored(candidate)
    shares = {g.case.position: g.share if is_tried else g.low for g in candidate}
    pairs = ((shares.get(graded.case.position, 0), graded.share) for graded in original)
    return sum(new - old for new, old in pairs if new is not None and old is not None)


class Trials(Protocol):
    """What a search gets of its run. The test cases are not part of it."""

    train: list[Case]
    val: list[Case]

    def accepts(self, candidate: Candidate) -> bool:
        """Whether a candidate is a valid prompt for every case."""

    async def grade(self, candidate: Candidate, cases: Sequence[Case]) -> list[Graded]:
        """An accepted candidate on some cases. No case is paid for twice under one candidate."""

    async def ask_rewriter(self, question: str) -> str | None:
        """The rewriting model's reply; None if it gives none, which ends the rewriting."""

    def room(self) -> int:
        """About how many more cases can be graded, with the final test still paid for."""

    def leader(self) -> Candidate:
        """The best on the validation cases so far, which at first is the original."""

    def note(self, text: str) -> None:
        """Tell the user something about the search."""
