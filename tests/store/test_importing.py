"""`llmeval import`: a baseline file as a stored run, which vouches for nothing here."""

import json
import shutil
from pathlib import Path

import pytest

from tests.helpers.recorded import record

FORMAT_1 = Path(__file__).parents[1] / "formats" / "1"
GATE = "--fail-on-regression"


@pytest.fixture
def exported(project):
    """A passing run in b.json, and no store."""
    record(project, ["+"] * 12, "--name", "from CI")
    project("export", "--format", "baseline", "-o", "b.json")
    shutil.rmtree(project.root / ".llmeval")
    return project


def test_an_imported_run_reads_back_as_it_was(project):
    project.prompt("SAY <<x>> " + "long " * 100, cases=[{"input": {"x": "a"}, "expected": "b"}])
    project("run", "temperature=0,1", "n_tries=2")
    project("export", "--format", "baseline", "-o", "b.json")
    assert "Imported as run 2." in project("import", "b.json").out
    assert [row | {"run": "1"} for row in project.rows(2)] == project.rows(1)
    first, second = (project("report", n, "--format", "json").json["runs"][0] for n in (1, 2))
    assert second["variants"] == first["variants"] and second["verdict"] == "fail"
    assert second["subject_cost"] == pytest.approx(first["subject_cost"]) != 0
    assert "imported from b.json" in project("report", 2).text


def test_it_can_be_rescored_and_reviewed(exported):
    exported("import", "b.json")
    assert exported("review", "export", "--run", 1, "-o", "sheet.csv").code == 0
    outcome = exported("rescore", 1)
    assert outcome.code == 0 and "imported from b.json, and not made here" in outcome.text


def test_a_baseline_of_format_1_imports(project):
    shutil.copytree(FORMAT_1 / "project", project.root, dirs_exist_ok=True)
    assert project("import", FORMAT_1 / "baseline.json").code == 0
    found = project("compare", FORMAT_1 / "baseline.json", 1, "--format", "json").json
    assert found["comparisons"] and not any(pair["difference"] for pair in found["comparisons"])


def test_it_is_never_the_latest_run_nor_part_of_the_overall_verdict(exported):
    exported("import", "b.json")
    assert exported("report").code == exported("compare", "b.json", GATE).code == 2
    assert exported("report", 1, "--all").code == 3
    record(exported, ["x"] * 12)
    exported("delete", 1)
    assert "run 3" in exported("import", "b.json").out
    assert exported("report").code == exported("compare", "b.json", GATE).code == 1
    assert exported("compare", 3, GATE).code == 1
    assert exported("run", "--resume", 3).code == exported("run", "failed_in=3").code == 2
    assert exported("run", "--failed").code == 1
    assert "From run 2" in exported("compare").text
    assert "Deleted 0 runs" in exported("delete", "--keep", 2).text


def test_a_copy_of_the_baseline_does_not_pass_the_gate(exported):
    exported("import", "b.json")
    outcome = exported("compare", "b.json", 1, GATE)
    assert outcome.code == 3 and "is the old side's own run" in outcome.text
    exported("rescore", 1)
    assert exported("compare", "b.json", GATE).code == 3


def test_its_replies_are_no_cache(project, server):
    project.prompt()
    project("run")
    project("export", "--format", "baseline", "-o", "b.json")
    project("delete", 1)
    project("import", "b.json")
    project("run", "cache=true")
    assert len(server.requests) == 2


def test_importing_again_changes_nothing(exported):
    exported("import", "b.json")
    data = json.loads((exported.root / "b.json").read_text())
    exported.write("again.json", json.dumps(data, indent=2).encode("utf-16"))
    assert "Already imported as run 1." in exported("import", "again.json").out
    assert len(exported("report", 1, "--all", "--format", "json").json["runs"]) == 1


def entries(data):
    return data["variants"][0]["entries"]


DAMAGE = {
    "a case is gone": lambda data: entries(data).pop(),
    "a case is repeated": lambda data: entries(data).append(
        entries(data).pop() and entries(data)[0]
    ),
    "a verdict": lambda data: entries(data)[-1].update(tries=[]),
    "a status": lambda data: entries(data)[-1]["tries"][0]["scores"][0].update(status="fail"),
    "a try is repeated": lambda data: entries(data)[0]["tries"].extend(entries(data)[0]["tries"]),
    "no variant": lambda data: data.update(variants=[]),
    "a variant is repeated": lambda data: data["variants"].extend(data["variants"]),
    "a rule": lambda data: data["variants"][0]["info"]["rule"].update(need=0),
    "the state": lambda data: data["run"].update(state="running"),
    "the time": lambda data: data["run"].update(started="soon"),
    "a text is gone": lambda data: entries(data)[-1].update(messages=[{"$text": ["", "k", ""]}]),
    "a latency": lambda data: entries(data)[0]["tries"][0]["reply"].update(latency=float("inf")),
    "a count": lambda data: entries(data)[-1]["tries"][0]["reply"].update(
        usage={"input_tokens": 10**30, "output_tokens": 1}
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_imports_nothing(exported, damage):
    exported("import", "b.json")
    data = json.loads((exported.root / "b.json").read_text())
    DAMAGE[damage](data)
    exported.write("bad.json", json.dumps(data))
    outcome = exported("import", "bad.json")
    assert outcome.code == 2 and outcome.err.startswith("Error: bad.json is")
    assert len(exported("report", 1, "--all", "--format", "json").json["runs"]) == 1
