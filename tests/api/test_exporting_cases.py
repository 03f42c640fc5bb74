"""`export --format cases`: a dataset that runs as it is."""

import json

import pytest

from tests.helpers.recorded import CHECK, case, record

EXPORT = "--format", "cases", "-o", "cases.jsonl"


def written(project):
    return [json.loads(line) for line in (project.root / "cases.jsonl").read_text().splitlines()]


def test_every_part_of_a_case_survives(project):
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    turns = ["SAY one", {"user": "SAY two", "expected": "two", "metrics": ["contains"]}]
    cases = [
        {"name": "plain", "input": {"x": "blå"}, "expected": "blå", "tags": ["a", "b"]},
        {"input": {"x": "null", "id": 7, "history": [{"role": "x"}]}, "expected": None},
        {"input": {"x": "s"}, "expected": "t", "skip": True, "metrics": [{"not": {"regex": "z"}}]},
        {"input": {"x": "talk"}, "expected": "two", "history": history, "turns": turns},
        {"input": {"x": "i", "input": {"a": 1}}, "expected": "i"},
    ]
    project.prompt(cases=cases)
    project("run", "temperature=0,1")
    assert project("export", *EXPORT).code == 0
    assert written(project)[0] == {"id": "plain", "x": "blå", "expected": "blå", "tags": ["a", "b"]}
    project("run", "temperature=0,1", "dataset=cases.jsonl")
    same = "case", "expected", "messages", "output", "status", "tags", "skip"
    first, second = ([[row[key] for key in same] for row in project.rows(n)] for n in (1, 2))
    assert first == second
    pairs = project("compare", "--format", "json").json["comparisons"]
    assert [pair["lost_cases"] for pair in pairs] == [0, 0]


def test_failed_takes_the_gating_cases_that_did_not_pass(project):
    record(project, ["++", "xx", "!!", case(4, "xx", skip=True)])
    project("export", "--failed", *EXPORT)
    assert [row["x"] for row in written(project)] == ["q2", "q3"]
    assert project("run", "model=recorded", "n_tries=2", "dataset=cases.jsonl").code == 1
    assert [row["status"] for row in project.rows()] == ["fail", "fail", "error", "error"]


@pytest.mark.parametrize("on_command_line", [False, True])
def test_it_fits_the_projects_columns_and_encoding(project, on_command_line):
    project.write("d.csv", "question,answer\nblå,blå\ngrå,rød\n".encode("cp1252"))
    given = ["columns.x=question", "columns.expected=answer"] if on_command_line else []
    columns = {} if given else {"x": "question", "expected": "answer"}
    project.prompt(cases=[], dataset="d.csv", encoding="cp1252", columns=columns)
    project("run", *given)
    project("export", *EXPORT)
    for overrides in given, []:
        assert project("run", "dataset=cases.jsonl", *overrides).code == 1
        assert [(row["output"], row["expected"]) for row in project.rows()] == [
            ("blå", "blå"),
            ("grå", "rød"),
        ]


def test_prompts_with_different_cases_need_a_choice(project):
    project.prompt()
    project.prompt("SAY <<y>>", cases=[{"input": {"y": "a"}, "expected": "b"}], name="q")
    project("run")
    assert "export 1:p --format cases" in project("export", *EXPORT).text
    assert project("export", "1:q", "--format", "cases").json == {"y": "a", "expected": "b"}
    assert project("export", "--failed", "--format", "cases").json["y"] == "a"
    assert "Every gating case passed" in project("export", "1:p", "--failed", *EXPORT).text


def test_a_check_that_a_dataset_may_not_hold_is_not_dropped(project):
    record(project, [case(1, "x", metrics=[{"not": CHECK}])])
    outcome = project("export", *EXPORT)
    assert outcome.code == 2 and "runs code" in outcome.text
    assert not (project.root / "cases.jsonl").exists()


def test_it_replaces_no_file(project):
    record(project, ["x"])
    project("export", "-o", "tries.jsonl")
    project.write("cases.jsonl", [{"x": "mine"}])
    for name in "tries.jsonl", "cases.jsonl", "cases.csv":
        assert project("export", "--format", "cases", "-o", name).code == 2
    assert written(project) == [{"x": "mine"}]
