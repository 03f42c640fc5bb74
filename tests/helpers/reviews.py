"""Runs to review, and reviews of them."""

import csv
import io
import json
import re

import pytest

from tests.helpers.project import MODEL

JUDGE = """
    from llmeval import Grade

    def judge(sample):
        return Grade(sample.input["judge"], min=1, max=5, reasoning="as recorded")

    def bare(sample):
        return sample.input["judge"]

    def share(sample):
        return Grade(sample.input["judge"] / 5, min=0, max=1)

    def tenths(sample):
        return Grade((sample.input["judge"] - 1) * 2.5, min=0, max=10)

    def length(sample):
        return sample.input["judge"] * 100
"""


def recorded(project, judged, replies=None, metrics=("judge",), **settings):
    """A run of cases c0, c1 and so on, which a recorded judge scores from 1 to 5."""
    project.settings(model="recorded", dataset="d.jsonl", **settings)
    project.write("metrics.py", JUDGE)
    replies = replies or [f"reply number {n}." for n in range(len(judged))]
    rows = enumerate(zip(judged, replies, strict=True))
    project.write("d.jsonl", [{"id": f"c{n}", "judge": j, "output": r} for n, (j, r) in rows])
    project.prompt("Ask.", [{"python": f"metrics.py:{m}", "pass_at": 4} for m in metrics], [])
    assert project("run").code in (0, 1)


def rate(project, scores, *options, reviewer="ann", **columns):
    """Import reviews of c0, c1 and so on."""
    rows = [
        {"case": f"c{n}", "reviewer": reviewer, "score": score, "comment": f"note on c{n}."}
        for n, score in enumerate(scores)
    ]
    project.write("r.jsonl", [row | columns for row in rows])
    return project("review", "import", "r.jsonl", *options)


def sheet(project, *options):
    done = project("review", "export", *options)
    assert done.code == 0, done.text
    return list(csv.DictReader(io.StringIO(done.out)))


def hand_in(project, rows, *options):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    project.write("filled.csv", text.getvalue().encode())
    return project("review", "import", "filled.csv", *options)


def agreement(project, *options):
    return project("review", "agreement", "--format", "json", *options).json


JUDGED = [2, 3, 4, 5] * 5
STRICT = [score - 1 for score in JUDGED]


def graded(asked):
    return asked.prompt.partition("Now the response to review")[2]


def lenient(asked):
    """Gives the score that the graded reply claims."""
    worth = int(re.search(r"worth (\d)", graded(asked))[1])
    return json.dumps({"reasoning": "drafted", "score": worth, "passed": worth > 3})


@pytest.fixture
def history(project, server):
    """Ann has reviewed 16 of 20 replies, each a point below the judge."""
    server.script = lenient
    replies = [f"topic{n % 5} reply #{n}; worth {worth}" for n, worth in enumerate(JUDGED)]
    recorded(project, JUDGED, replies, judge_model=MODEL)
    rate(project, STRICT[:16])
    return project
