"""The sums in the working directory, by Inspect on its default limits."""

import json
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import exact

rows = [json.loads(line) for line in Path("sums.jsonl").read_text().splitlines()]
samples = [
    Sample(input=f"What is {row['a']} + {row['b']}?", target=row["expected"]) for row in rows
]
(log,) = eval(
    Task(dataset=samples, scorer=exact()),
    model="openai/gpt-4o-mini",
    model_args={"responses_api": False},
    display="none",
)
assert log.results and log.results.completed_samples == len(rows)
assert log.results.scores[0].metrics["mean"].value == 1
