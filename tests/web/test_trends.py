"""The pass rates over time that the list of runs draws."""

from tests.helpers.project import many
from tests.helpers.recorded import record
from tests.helpers.viewing import ask


def test_a_wide_sweep_does_not_crowd_out_the_variant_that_has_a_history(project, start):
    many(project, 1)
    for overrides in [], [], ["max_tokens=range(100,116)"]:
        assert project("run", *overrides).code == 0
    trends = ask(start("view"), "runs")["trends"]
    assert [point and point["rate"] for point in trends[0]["history"]] == [1, 1, None]
    assert len(trends) == 12


def test_a_rerun_of_chosen_cases_is_no_point_of_the_trend(project, start):
    record(project, ["+", "+", "+", "x"])
    record(project, ["+", "+", "+", "x"], "cases=4")
    record(project, ["+", "+", "+", "x"], "failed_in=1")
    [trend] = ask(start("view"), "runs")["trends"]
    assert [point and point["rate"] for point in trend["history"]] == [0.75, None, None]


def test_lines_of_earlier_runs_are_named_by_what_tells_them_apart(project, start):
    many(project, 1)
    for overrides in ["temperature=0.1,0.2"], []:
        assert project("run", *overrides).code == 0
    trends = ask(start("view"), "runs")["trends"]
    assert [trend["name"] for trend in trends] == ["p", "temperature=0.1", "temperature=0.2"]
