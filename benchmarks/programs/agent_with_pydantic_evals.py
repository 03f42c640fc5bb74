"""The sums in the working directory, by a pydantic-ai Agent with one tool, in pydantic-evals."""

import json
from pathlib import Path

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected

agent = Agent(OpenAIChatModel("gpt-4o-mini"))
rows = [json.loads(line) for line in Path("sums.jsonl").read_text().splitlines()]


@agent.tool_plain
def add(a: int, b: int) -> int:
    """The sum of two numbers."""
    return a + b


async def answer(terms: str) -> str:
    return (await agent.run(f"Add up {terms}.")).output


cases = [Case(inputs=row["terms"], expected_output=row["expected"]) for row in rows]
dataset = Dataset(name="sums", cases=cases, evaluators=[EqualsExpected()])
report = dataset.evaluate_sync(answer, max_concurrency=64, progress=False)
assert sum(case.assertions["EqualsExpected"].value for case in report.cases) == len(rows)
