"""A shuffled run hands its strategy the same rows, in whatever order the replies arrive."""

import pytest

from llmeval.api.execution import run_to_end
from llmeval.api.projects import prepare_run
from llmeval.api.rounds import Round, ShuffledRun
from tests.helpers.project import many

LATE_AND_EARLY = """
import asyncio

async def answer(call):
    await asyncio.sleep(0.2 if call.input["x"].endswith("7") else 0)
    return call.input["x"]
"""


class Script:
    """Plays rounds of ten. Later ones have only the variants `kept`, if that is given."""

    def __init__(self, labels, stop_at, kept):
        self.labels, self.stop_at, self.kept, self.rows = labels, stop_at, kept, []

    def next_round(self):
        labels, self.labels = self.labels, self.labels[: self.kept]
        return Round(labels, 10)

    def take(self, row):
        self.rows.append({label: entry.case.position for label, entry in row.items()})
        return "enough was seen." if len(self.rows) == self.stop_at else None


def play(*overrides, stop_at=None, kept=None, resume=None):
    prepared = prepare_run(overrides, ".", resume=resume)
    script = Script([item.info.label for item in prepared.plan.items], stop_at, kept)
    return run_to_end(ShuffledRun(prepared, script)), script.rows


def test_the_order_depends_on_the_seed_and_not_on_arrival(project):
    many(project, 35)
    project.write("app.py", LATE_AND_EARLY)
    results, rows = play()
    positions = [row["p"] for row in rows]
    assert results.passed
    assert positions != sorted(positions) == list(range(1, 36))
    assert play("model=python/app.py:answer")[1] == rows != play("sample_seed=1")[1]


def test_variants_share_their_cases_until_one_is_dropped(project, server):
    many(project, 25)
    results, rows = play("temperature=0,1", kept=1)
    assert [len(row) for row in rows] == [2] * 10 + [1] * 15
    assert all(len(set(row.values())) == 1 for row in rows)
    assert len(server.requests) == 35
    assert (results.summary.run.state, results.verdict) == ("stopped", "inconclusive")


def test_a_stopped_run_resumes_in_the_same_order(project, server):
    many(project, 60)
    results, first = play(stop_at=13)
    assert (len(first), results.verdict) == (13, "inconclusive")
    assert len(server.requests) <= 30
    results, rows = play(resume="latest")
    assert (rows[:13], len(server.requests), results.verdict) == (first, 60, "pass")


@pytest.mark.parametrize("inline", [True, False])
def test_a_stop_at_the_last_row_leaves_a_finished_run(project, inline):
    project.prompt() if inline else many(project, 1)
    assert play(stop_at=1)[0].summary.run.state == "finished"
