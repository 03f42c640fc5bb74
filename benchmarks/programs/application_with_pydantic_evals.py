"""The sums in the working directory, by pydantic-evals and a function that calls no model."""

import json
from pathlib import Path

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected

rows = [json.loads(line) for line in Path("sums.jsonl").read_text().splitlines()]


def answer(row: dict[str, int]) -> str:
    return str(row["a"] + row["b"])


cases = [Case(inputs=row, expected_output=row["expected"]) for row in rows]
dataset = Dataset(name="sums", cases=cases, evaluators=[EqualsExpected()])
report = dataset.evaluate_sync(answer, max_concurrency=16, progress=False)
assert sum(case.assertions["EqualsExpected"].value for case in report.cases) == len(rows)
