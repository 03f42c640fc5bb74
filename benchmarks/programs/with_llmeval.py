"""The sums in the working directory, through run_experiment."""

import json
from pathlib import Path

import llmeval

results = llmeval.run_experiment(
    models="openai/gpt-6-luna",
    prompts="What is <<a>> + <<b>>?",
    dataset=[json.loads(line) for line in Path("sums.jsonl").read_text().splitlines()],
    metrics=["exact_match"],
    n_tries=1,
    concurrency=64,
)
assert results.passed
