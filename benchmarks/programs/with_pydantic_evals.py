"""The sums in the working directory, by pydantic-evals' lightest way to call a model.

The argument names the format: chat, reasoning, responses, anthropic or gemini.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelRequest
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected


def chosen_model(wire: str) -> Any:
    """Each format imports only its own SDK."""
    if wire == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel

        return AnthropicModel("claude-haiku-4-5", settings={"max_tokens": 4096})  # or it streams
    if wire == "gemini":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        provider = GoogleProvider(base_url=os.environ["GEMINI_API_BASE"])
        return GoogleModel("gemini-3.5-flash-lite", provider=provider)
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel

    if wire == "responses":
        return OpenAIResponsesModel("gpt-6-luna")
    settings = {"openai_reasoning_effort": "low"} if wire == "reasoning" else None
    return OpenAIChatModel("gpt-6-luna", settings=settings)


model = chosen_model(sys.argv[1])
rows = [json.loads(line) for line in Path("sums.jsonl").read_text().splitlines()]


async def answer(row: dict[str, int]) -> str | None:
    request = ModelRequest.user_text_prompt(f"What is {row['a']} + {row['b']}?")
    return (await model_request(model, [request])).text


cases = [Case(inputs=row, expected_output=row["expected"]) for row in rows]
dataset = Dataset(name="sums", cases=cases, evaluators=[EqualsExpected()])
report = dataset.evaluate_sync(answer, max_concurrency=64, progress=False)
assert sum(case.assertions["EqualsExpected"].value for case in report.cases) == len(rows)
