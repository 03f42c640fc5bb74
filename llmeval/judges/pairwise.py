"""Which of two responses is better, asked in both orders because judges favour a position."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from llmeval.core.judge_layout import fenced, fenced_prompt
from llmeval.core.types import Preference, Usage, Winner, total_usage
from llmeval.judges import protocol
from llmeval.judges.images import Image
from llmeval.judges.models import JudgeModels
from llmeval.models import ModelClient

RUBRIC = "Which response does what the prompt asks more correctly and usefully?"
_SCHEMA = protocol.reasoned(winner={"type": "string", "enum": ["first", "second", "tie"]})


class PairJudge:
    """A judge that chooses between two unnamed responses. `choice` holds its model settings."""

    def __init__(
        self, rubric: str | None, choice: Mapping[str, Any], models: JudgeModels, where: str
    ) -> None:
        self._rubric = rubric or RUBRIC
        self.model = models.get(choice, _SCHEMA, where)

    async def prefer(
        self, client: ModelClient, prompt: str, a: str, b: str, images: Sequence[Image] = ()
    ) -> Preference:
        """Ask which response is better, in both orders. Equal responses tie without a call."""
        if a == b:
            same = "The responses are the same."
            return Preference(winner="tie", reasoning=same, usage=Usage(0, 0), cost=0)
        answers = await asyncio.gather(
            self._ask(client, prompt, a, b, images), self._ask(client, prompt, b, a, images)
        )
        usage, cost = total_usage(answers)
        if error := answers[0].error or answers[1].error:
            return Preference(winner=None, reasoning="", error=error, usage=usage, cost=cost)
        by_position: list[dict[str, Winner]] = [
            {"first": "a", "second": "b"},
            {"first": "b", "second": "a"},
        ]
        orders = tuple(
            names.get(answer.data["winner"], "tie")
            for names, answer in zip(by_position, answers, strict=True)
        )
        winner, reasoning = orders[0], f"With a first: {answers[0].data['reasoning']}"
        if orders[1] != winner:
            winner = "tie"
            reasoning += f"\nWith b first: {answers[1].data['reasoning']}"
        return Preference(winner=winner, reasoning=reasoning, orders=orders, usage=usage, cost=cost)

    async def _ask(
        self, client: ModelClient, prompt: str, first: str, second: str, images: Sequence[Image]
    ) -> protocol.Answer:
        task = (
            f"The prompt:\n{fenced_prompt(prompt)}\n\n"
            f"The first response:\n{fenced(first)}\n\n"
            f"The second response:\n{fenced(second)}\n\n"
            f"Compare the two responses. Their order means nothing.\n{self._rubric}"
        )
        return await protocol.ask(client, self.model, protocol.conversation(task, _SCHEMA, images))
