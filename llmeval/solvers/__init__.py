"""How a try's reply is produced: by one request, a tool loop, or a conversation."""

from llmeval.core.types import Case
from llmeval.solvers.agent import Agent
from llmeval.solvers.base import Solver, Subject
from llmeval.solvers.scripted import Scripted
from llmeval.solvers.simulated_user import Simulated, SimulatedUser
from llmeval.solvers.single import Single
from llmeval.solvers.tools import Toolbox, ToolContext

__all__ = ["SimulatedUser", "Solver", "Subject", "ToolContext", "Toolbox", "choose"]

_SINGLE = Single()


def choose(
    case: Case, tools: Toolbox | None, user: SimulatedUser | None, *, opens_with_turn: bool
) -> Solver:
    """The solver for a case. With `opens_with_turn`, the prompt ends in the case's first turn."""
    if user:
        return Simulated(tools, user, case)
    if case.turns:
        return Scripted(tools, [turn.user for turn in case.turns], sent=int(opens_with_turn))
    return Agent(tools) if tools else _SINGLE
