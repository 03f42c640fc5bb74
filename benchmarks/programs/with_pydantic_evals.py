"""The sums in the working directory, by pydantic-evals' lightest way to call a model."""

import json
from pathlib import Path

from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected

model = OpenAIChatModel("gpt-4o-mini")
rows = [json.loads(line) for line in Path("sums.jsonl").read_text().splitlines()]


async def answer(row: dict[str, int]) -> str | None:
    request = ModelRequest.user_text_prompt(f"What is {row['a']} + {row['b']}?")
    return (await model_request(model, [request])).text


cases = [Case(inputs=row, expected_output=row["expected"]) for row in rows]
dataset = Dataset(name="sums", cases=cases, evaluators=[EqualsExpected()])
report = dataset.evaluate_sync(answer, max_concurrency=64, progress=False)
assert sum(case.assertions["EqualsExpected"].value for case in report.cases) == len(rows)
