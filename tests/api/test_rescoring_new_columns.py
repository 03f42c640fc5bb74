"""A rescore finds a case's replies where `compare` would pair it, and nowhere else."""

import pytest

ROWS = [{"x": f"w{n}", "label": n, "expected": f"w{n}"} for n in range(3)]


@pytest.fixture
def first_run(project):
    def run(rows, text="SAY <<x>>"):
        project.write("d.jsonl", rows)
        project.prompt(text, cases=[], dataset="d.jsonl")
        project("run")
        project("export", "--format", "baseline", "-o", "b.json")

    return run


@pytest.mark.parametrize("source", ["1", "b.json"])
@pytest.mark.parametrize(
    ("rows", "overrides"),
    [
        ([row | {"notes": "seen"} for row in reversed(ROWS)], []),
        ([{"x": row["x"], "expected": row["x"]} for row in ROWS], []),
        (ROWS, ["inputs=[x]"]),
    ],
)
def test_other_columns_lose_no_reply(project, server, first_run, source, rows, overrides):
    first_run(ROWS)
    project.write("d.jsonl", rows)
    assert project("rescore", source, *overrides).code == 0
    assert (len(project.rows()), len(server.requests)) == (3, 3)


def test_an_expectation_may_change_too_but_not_the_question(project, first_run):
    first_run(ROWS)
    edits = [{"expected": "other"}, {"x": "edited"}, {}]
    project.write("d.jsonl", [r | e | {"notes": "seen"} for r, e in zip(ROWS, edits, strict=True)])
    project("rescore")
    found = [(row["output"], row["status"]) for row in project.rows()]
    assert found == [("w0", "fail"), ("w2", "pass")]


def test_cases_that_only_a_lost_column_told_apart_go_by_expectation(project, first_run):
    first_run([{"x": "a", "y": y, "expected": f"a{y}"} for y in "12"], "SAY <<x>><<y>>")
    project.write("d.jsonl", [{"x": "a", "expected": "a2"}])
    project.prompt(cases=[], dataset="d.jsonl")
    assert project("rescore").code == 0


def test_a_baseline_with_none_of_todays_cases_is_refused(project, first_run):
    first_run(ROWS)
    project.write("d.jsonl", [row | {"x": "edited"} for row in ROWS])
    ran = project("rescore", "b.json")
    assert (ran.code, "None of the cases of b.json is left" in ran.text) == (2, True)


def test_the_gate_pairs_cases_once_inputs_is_set(project, first_run):
    first_run(ROWS)
    project("run", "inputs=[x]")
    assert project("compare", "b.json", "--fail-on-regression").code == 0
