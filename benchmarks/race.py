"""Reproduces the figures in docs/race.md.

    python benchmarks/race.py DATA [--seeds N] [--simulations N]

DATA holds mmlu_pro/models.csv (Wang et al. 2024) and llmbar/prompts.csv (Zeng et al. 2024). Each
has a row for each case, an `id` column, and a column of 0 and 1 for each variant. The races go
through the command line, against an application that replays a column and logs each call.
"""

import argparse
import csv
import json
import math
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from llmeval.optimize.race import CaseScore, Race

APPLICATION = """
import asyncio, json, os, random

with open("scores.json") as file:
    SCORES = json.load(file)
LOG = os.open("calls.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

async def answer(call):
    os.write(LOG, b".")
    await asyncio.sleep(random.uniform(0, 0.01))  # so that replies arrive out of order
    variant, row = map(int, call.prompt.split())
    return SCORES[variant][row]
"""
SETTINGS = "defaults: [{prompts: replay}, _self_]\nmodel: python/app.py:answer\nn_tries: 1\n"
PROMPT = "prompt: <<variant>> <<row>>\ndataset: cases.jsonl\ntests: {metrics: [exact_match]}\n"

# Each has a file, the start of its variants' names, and the most that it may take of the grid.
GRIDS = [
    ("mmlu_pro/models.csv", "", 0.015),
    ("llmbar/prompts.csv", "", 0.28),
    ("llmbar/prompts.csv", "GPT-4/", None),
]
# Each has the number of cases, each variant's pass rate, and the share of tries that are errors.
# One with gates also has the numbers of the variants that break them.
SIMULATIONS = {
    "one rival 1.1 points behind": (1000, [0.7, 0.689], 0),
    "nine rivals 1.2 points behind": (1000, [0.7, *[0.688] * 9], 0),
    "one rival 1.1 points behind, on 5,000 cases": (5000, [0.7, 0.689], 0),
    "ten variants, 0.6 points apart": (
        1000,
        [0.7 - 0.006 * n for n in range(10)],
        0,
    ),
    "one rival 3 points behind; 5% of the best's tries are errors": (1000, [0.7, 0.67], 0.05),
    "gates that both hold; one rival 1.1 points behind": (1000, [0.7, 0.689], 0, set()),
    "the best breaks a gate; the next two are 1.1 apart": (1000, [0.7, 0.689, 0.85], 0, {2}),
    "five of ten break a gate; four are 1.1 points behind the best of the rest": (
        1000,
        [0.7, *[0.689] * 4, *[0.71] * 5],
        0,
        {5, 6, 7, 8, 9},
    ),
}


def race_on(columns, seed):
    """The share of the grid that a race called, and how far its winner is behind the best."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "prompts").mkdir()
        cases = (json.dumps({"row": row, "expected": "1"}) for row in range(len(columns[0])))
        for name, text in {
            "llmeval.yaml": SETTINGS,
            "prompts/replay.yaml": PROMPT,
            "app.py": APPLICATION,
            "scores.json": json.dumps(columns),
            "cases.jsonl": "\n".join(cases),
        }.items():
            (root / name).write_text(text)
        sweep = "vars.variant=" + ",".join(map(str, range(len(columns))))
        command = ["llmeval", "race", sweep, f"sample_seed={seed}", "--format", "json"]
        done = subprocess.run(
            [sys.executable, "-m", *command], cwd=root, capture_output=True, text=True, timeout=900
        )
        if done.returncode:
            sys.exit(done.stdout + done.stderr)
        result, calls = json.loads(done.stdout), (root / "calls.log").stat().st_size
    if calls != result["tries"]:
        sys.exit(f"The race reported {result['tries']} tries, but made {calls} calls.")
    rates = [column.count("1") / len(column) for column in columns]
    winner = int(result["winner"].rpartition("=")[2])
    return calls / result["full_tries"], max(rates) - rates[winner]


def measure(data, seeds):
    for name, prefix, target in GRIDS:
        with (data / name).open(newline="") as file:
            _, *named = zip(*csv.reader(file), strict=True)
        columns = ["".join(scores) for label, *scores in named if label.startswith(prefix)]
        shares, gaps = zip(*(race_on(columns, seed) for seed in range(seeds)), strict=True)
        print(
            f"{name}, {len(columns)} variants: median {statistics.median(shares):.2%} of the grid "
            f"({min(shares):.2%} to {max(shares):.2%}), "
            + (f"target {target:.1%}, " if target else "")
            + f"{sum(gap > 0.01 for gap in gaps)} of {seeds} winners wrong",
            flush=True,
        )


def simulated_gap(cases, rates, errors, breakers=None, *, chance):
    """How far a simulated race's winner is behind the best that holds its gates; None if none wins.

    As in `RaceStrategy`, the others race again, in the same order, once a favourite breaks a gate.
    """
    columns = {}
    for number, rate in enumerate(rates):
        passes = round(rate * cases)
        scores = [CaseScore(1, 1)] * passes + [CaseScore(0, 0)] * (cases - passes)
        if number == 0:  # the worst place for errors: among the best variant's passes
            scores[: round(errors * cases)] = [CaseScore(0, 1)] * round(errors * cases)
        columns[str(number)] = chance.sample(scores, cases)
    chances = None if breakers is None else math.comb(len(rates), 2)
    holders = {str(n): rate for n, rate in enumerate(rates) if n not in (breakers or ())}
    while True:
        race = Race(list(columns), cases, 0.01, chances)
        while race.seen < cases and not (race.winner or race.obstacle):
            race.add({label: scores[race.seen] for label, scores in columns.items()})
        if not race.winner:
            return None
        if race.winner.label in holders:
            return max(holders.values()) - holders[race.winner.label]
        del columns[race.winner.label]


def simulate(times):
    for name, setting in SIMULATIONS.items():
        gaps = [simulated_gap(*setting, chance=random.Random(seed)) for seed in range(times)]
        wrong = sum(gap is not None and gap > 0.01 for gap in gaps)
        print(f"{name}: {wrong / times:.1%} wrong, {gaps.count(None) / times:.1%} no winner")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=21)
    parser.add_argument("--simulations", type=int, default=1000)
    arguments = parser.parse_args()
    if arguments.seeds:
        measure(arguments.data, arguments.seeds)
    if arguments.simulations:
        simulate(arguments.simulations)
