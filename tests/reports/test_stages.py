"""The report says at which stage cases fail, and shows a failing try's steps."""

import re

from llmeval.analysis.stages import MAX_GROUPS

METRICS = [{"recall": {"value": "d1", "pass_at": 1}}, "contains"]


def run(project, cases, metrics=METRICS, *overrides):
    numbered = [{"input": {"n": n}, "expected": "Oslo"} | case for n, case in enumerate(cases)]
    project.prompt(None, metrics, numbered)
    return project("run", "model=recorded", *overrides)


def groups(project):
    failures = project.variants()[0]["failures"]
    return [(group["stage"], group["metrics"], group["cases"]) for group in failures]


def test_every_format_says_which_stage_fails(project):
    cases = [
        *[{"context": ["d1"], "output": "Bergen"}] * 9,
        *[{"context": ["d2"], "output": "Bergen"}] * 29,
        *[{"context": ["d2"], "output": "Oslo"}] * 2,
        {"context": ["d1"], "output": "Oslo"},
        {"context": ["d2"], "output": "Oslo", "skip": True},
    ]
    sentence = "31 missed in retrieval; 9 were retrieved but answered wrongly."
    assert sentence in run(project, cases).text
    assert sentence in project("report", "--format", "md").out
    project("report", "-o", "r.html")
    assert sentence in (project.root / "r.html").read_text()
    assert groups(project) == [
        ("retrieval", ["recall", "contains"], 29),
        ("retrieval", ["recall"], 2),
        ("answer", ["contains"], 9),
    ]
    assert project.variants()[0]["failures"][1]["examples"] == ["39", "40"]


def test_retrieval_that_was_not_seen_is_not_called_good(project):
    outcome = run(project, [{"output": "Bergen"}])
    assert "1 answered wrongly, failing contains." in outcome.text


def test_the_stage_follows_the_metric_and_not_its_name(project):
    metrics = [
        {"name": "recall", "contains": None},
        {"name": "search", "k": 1, "mrr": "d1", "pass_at": 1},
        {"not": {"tool_calls": ["delete"]}},
    ]
    good = {"context": ["d1"], "output": "Oslo", "steps": []}
    changes = [
        {"output": "Bergen"},
        {"context": []},
        {"steps": [{"kind": "tool", "name": "delete"}]},
        {"metrics": [{"name": "search", "max_length": 1}]},
    ]
    run(project, [good | change for change in changes], metrics)
    assert groups(project) == [
        ("retrieval", ["search"], 1),
        ("steps", ["not_tool_calls"], 1),
        ("answer", ["recall"], 1),
        ("answer", ["search_2"], 1),
    ]


def test_a_case_counts_once_by_its_commonest_failure(project):
    metrics = ["contains", {"max_length": 6}]
    run(project, [{"outputs": ["Oslo, Norway", "Bergen", "Bergen"]}], metrics, "n_tries=3")
    assert groups(project) == [("answer", ["contains"], 1)]


def test_the_number_of_groups_is_bounded(project):
    cases = [{"output": "Oslo", "metrics": [{"max_length": 1, "name": f"m{n}"}]} for n in range(70)]
    outcome = run(project, cases, [])
    found = groups(project)
    assert (len(found), sum(cases for *_, cases in found)) == (MAX_GROUPS + 1, 70)
    assert "70 answered wrongly." in outcome.text


def test_a_failing_try_shows_its_steps_in_order(project):
    steps = [
        {"kind": "retrieval", "text": "capital", "documents": [{"id": "d2", "text": "Bergen..."}]},
        *({"kind": "tool", "name": f"t{n}", "arguments": {"a": n}, "result": n} for n in range(30)),
    ]
    steps[15] = {"kind": "tool", "name": "pay", "error": "no card\x1b[2J"}
    run(project, [{"steps": steps, "output": "Bergen"}])
    text = project("report").text
    parts = [
        'step 1 retrieves 1 document for "capital" 1. [d2] Bergen...',
        'step 2 calls t0({"a": 0}) → 0',
        r"… 9 more steps step 16 calls pay() → error: no card\x1b[2J … 9 more steps",
        'step 31 calls t29({"a": 29}) → 29 reply ✗ 1× "Bergen" why recall 0: found 0 of 1',
    ]
    assert re.search(".*".join(map(re.escape, parts)), text), text
