"""Measures the peak memory of `compare` and of JUnit on two large runs.

    python benchmarks/memory.py [--cases N] [--baseline]

The runs are written straight into the store. In the second, the first case is new, so the sides
are out of step from the start, and a third of the cases have changed their verdict.
"""

import argparse
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from measure import LLMEVAL, timed

PROMPT = """
prompt: Say yes to <<x>>.
tests: {metrics: [exact_match], references: [{input: {x: q}, expected: "yes", output: "yes"}]}
"""
# Each run has one variant and one set of cases, which have the run's number.
GROW = """
    CREATE TEMP TABLE numbers AS
        WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter LIMIT {cases})
        SELECT runs.id AS run, n, printf('%024x', iif(n = 1, -runs.id, n)) AS key,
            iif(n % (runs.id + 3) = 0, 'fail', 'pass') AS status
        FROM runs CROSS JOIN counter;
    DELETE FROM cases; DELETE FROM entries; DELETE FROM tries; DELETE FROM summaries;
    UPDATE variants SET body = json_set(body, '$.n_cases', {cases});
    INSERT INTO cases SELECT run, n, key, json_object(
        'input', json_object('x', key), 'expected', 'yes', 'position', n, 'key', key
    ) FROM numbers;
    INSERT INTO entries SELECT run, n, status, '', '', json_array(
        json_object('role', 'user', 'content', 'Say yes to ' || key || '.')
    ) FROM numbers;
    INSERT INTO tries (variant, position, number, status, cost, latency, body)
    SELECT run, n, 1, status, abs(random() % 10000) / 1e7, abs(random() % 3000000) / 1e6,
    json_object(
        'reply', json_object('text', iif(status = 'pass', 'yes', 'no')),
        'scores', json_array(json_object('name', 'exact_match', 'status', status))
    ) FROM numbers;
"""


def two_runs(folder: Path, cases: int) -> None:
    (folder / "prompts").mkdir()
    (folder / "llmeval.yaml").write_text("model: recorded\nn_tries: 1\n")
    (folder / "prompts/p.yaml").write_text(PROMPT)
    for _ in range(2):
        timed([*LLMEVAL, "run"], folder)
    with closing(sqlite3.connect(folder / ".llmeval/results.db")) as db:
        db.executescript(GROW.format(cases=cases))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--baseline", action="store_true", help="also compare with a file")
    given = parser.parse_args()
    commands = ["compare --format json -o compare.json", "report -o junit.xml"]
    if given.baseline:
        commands += ["export 1 --format baseline -o baseline.json", "compare baseline.json"]
    with tempfile.TemporaryDirectory() as name:
        two_runs(Path(name), given.cases)
        for command in commands:
            found = timed([*LLMEVAL, *command.split()], Path(name), codes=(0, 1))
            print(f"{command}: {found}", flush=True)
