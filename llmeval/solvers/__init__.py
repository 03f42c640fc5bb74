"""How a try's reply is produced: by one request, or by a conversation with the subject."""

from llmeval.core.settings import Settings
from llmeval.core.types import Case
from llmeval.solvers.base import Solver, Subject
from llmeval.solvers.scripted import Scripted
from llmeval.solvers.single import Single

__all__ = ["Solver", "Subject", "choose"]

_SINGLE = Single()


def choose(case: Case, settings: Settings, *, opens_with_turn: bool) -> Solver:
    """The solver for a case. With `opens_with_turn`, the prompt ends in the case's first turn."""
    if case.turns:
        return Scripted([turn.user for turn in case.turns], sent=int(opens_with_turn))
    return _SINGLE
