"""The pass rates over time that the list of runs draws."""

from tests.helpers.project import many
from tests.helpers.viewing import ask


def test_a_wide_sweep_does_not_crowd_out_the_variant_that_has_a_history(project, start):
    many(project, 1)
    for overrides in [], [], ["max_tokens=range(100,116)"]:
        assert project("run", *overrides).code == 0
    trends = ask(start("view"), "runs")["trends"]
    assert [point and point["rate"] for point in trends[0]["history"]] == [1, 1, None]
    assert len(trends) == 12
