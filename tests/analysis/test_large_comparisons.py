"""Comparisons and JUnit reports that are too large to hold in memory give the same results."""

import json
from xml.etree import ElementTree

from tests.helpers.recorded import case, record


def test_every_changed_case_is_kept_when_the_sides_are_out_of_step(project):
    record(project, [case(n, "+", name=f"c{n}") for n in range(600)])
    record(project, [case(n, "x" if n % 2 else "+", name=f"c{n}") for n in range(600, 0, -1)])
    [pair] = project("compare", "--format", "json").json["comparisons"]
    assert pair["broken_cases"] == [f"c{n}" for n in range(599, 0, -2)]
    assert (pair["only_before"], pair["only_after"]) == (["c0"], ["c600"])
    assert 'BROKEN c481 input x="q481"' in project("compare", "--limit", 60).text
    root = ElementTree.fromstring(project("report", "--format", "junit").out)
    assert (root.get("tests"), root.get("failures")) == ("600", "300")
    assert (len(root.findall("*/testcase")), len(root.findall("*/*/failure"))) == (600, 300)


def test_a_large_baseline_reads_the_same_in_any_layout(project):
    rows = [{"x": f"{n} " * 20_000, "expected": "yes", "output": "yes"} for n in range(90)]
    project.write("d.jsonl", rows)
    project.prompt(cases=[], dataset="d.jsonl")
    project("run", "model=recorded", "seed=1,2")
    project("export", "--format", "baseline", "-o", "b.json")
    text = (project.root / "b.json").read_bytes()
    assert len(text) > 5_000_000
    project.write("crlf.json", text.replace(b"\n", b"\r\n"))
    project.write("indented.json", json.dumps(json.loads(text), indent=1).encode())
    project.write("cut.json", text[:-100_000])
    assert "Imported as run 2" in project("import", "b.json").out
    assert [row | {"run": "1"} for row in project.rows(2)] == project.rows(1)
    for name in "crlf.json", "indented.json":
        assert "Already imported as run 2" in project("import", name).out
    assert project("import", "cut.json").code == 2
