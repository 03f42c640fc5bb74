"""`compare --fail-on-regression` passes only with proof that all that gated was measured again."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import llmeval
from tests.helpers.gating import EDITS, GATE, HARMLESS, METRICS, WEAKENINGS, Suite
from tests.helpers.recorded import case, record

SUITES = {"metric": st.sampled_from([*METRICS]), "place": st.sampled_from(["test", "case", "turn"])}


def examples(count):
    return settings(max_examples=count, suppress_health_check=list(HealthCheck))


@examples(80)
@given(
    **SUITES,
    size=st.sampled_from([1, 3, 8]),
    weakening=st.sampled_from([*WEAKENINGS]),
    others=st.lists(st.sampled_from([*EDITS]), max_size=2, unique=True),
)
def test_whatever_changes_broken_cases_never_pass(
    project, server, metric, place, size, weakening, others
):
    suite = Suite(project, server, metric, place, size).accept()
    suite.broken = True
    for name in dict.fromkeys([weakening, *others]):
        EDITS[name](suite)
    assert suite.gate().code != 0


@examples(40)
@given(**SUITES, edits=st.lists(st.sampled_from([*HARMLESS]), max_size=4, unique=True))
def test_harmless_edits_pass(project, server, metric, place, edits):
    suite = Suite(project, server, metric, place).accept()
    for name in edits:
        HARMLESS[name](suite)
    outcome = suite.gate()
    assert outcome.code == 0, outcome.text


@pytest.mark.parametrize(
    ("metric", "place", "edit", "named"),
    [
        ("python", "test", "edit the function", 'The Python behind the metric "clean" changed'),
        ("python", "case", "edit its constant", 'The Python behind the metric "clean" changed'),
        ("python", "turn", "remove the metric", 'The metric "clean" of turn 1 was removed'),
        ("built in", "case", "skip the metric", 'The metric "not_contains" is now marked skip'),
        ("built in", "test", "skip most cases", "7 of 8 gating cases got marked skip: c1, c2"),
        ("expectation", "test", "edit the expectations", "8 gating cases had the expectation"),
        ("shared variable", "test", "edit a shared variable", 'The variable "shared", which'),
        ("code", "test", "outrank a variable", '"word", which the metric "code" reads, changed'),
        ("judge", "test", "change the judge", "or its judge's model changed"),
    ],
)
def test_it_names_what_changed_and_the_way_forward(project, server, metric, place, edit, named):
    suite = Suite(project, server, metric, place).accept()
    suite.broken = True
    WEAKENINGS[edit](suite)
    outcome = suite.gate()
    assert outcome.code == 3
    assert named in outcome.text
    assert '"llmeval rescore baseline.json", then "llmeval export --format' in outcome.text
    project("export", 2, "--format", "baseline", "-o", "baseline.json")
    assert suite.gate().code == 0


def test_a_weaker_check_is_no_improvement(project, server):
    suite = Suite(project, server, "python")
    suite.broken = True
    suite.run()
    WEAKENINGS["edit the function"](suite)
    suite.run()
    outcome = project("compare", GATE)
    assert (outcome.code, "Better" in outcome.text) == (3, False)
    assert "No conclusion: the pass rate went from 0% to 100%" in outcome.text
    assert project("compare", "--format", "json").json["comparisons"][0]["outcome"] == "unclear"


def test_a_judge_may_move_but_not_change_its_parameters(project, server, servers):
    suite = Suite(project, server, "judge").accept()
    moved = {"model": "openai/gpt-4o", "api_base": f"{servers().url}/v1", "api_key": "other"}
    suite.settings["judge_model"] = moved
    assert suite.gate().code == 0
    suite.settings["judge_model"] = moved | {"temperature": 1}
    assert suite.gate().code == 3


def test_a_judge_written_in_python_counts(project, server):
    suite = Suite(project, server, "judge")
    suite.code += "def judge(call):\n    return {'reasoning': 'so', 'passed': 1 < 2}\n"
    suite.settings["judge_model"] = "python/m.py:judge"
    assert suite.accept().gate().code == 0
    suite.code = suite.code.replace("1 < 2", "True")
    assert 'The judge behind the metric "judge" changed' in suite.gate().text


def test_a_reviewers_new_reviews_change_their_judge(project):
    def review(score):
        rows = project("review", "export", "1", "--pending", "--format", "jsonl").out.splitlines()
        rows = (
            rows or project("review", "export", "--pending", "--format", "jsonl").out.splitlines()
        )
        project.write("r.jsonl", [json.loads(rows[0]) | {"reviewer": "me", "score": score}])
        assert project("review", "import", "r.jsonl", "--scale", "1-5").code == 0

    project.settings(judge_model="openai/gpt-4o")
    cases = [{"input": {"x": n}, "expected": n} for n in range(3)]
    project.prompt(cases=cases)
    project("run")
    review(5)
    project.prompt(metrics=[{"judge": {"like": "me", "pass_at": 3}}], cases=cases)
    assert [project("run").code, project("run").code, project("compare", GATE).code] == [0, 0, 0]
    review(4)
    project("run")
    outcome = project("compare", GATE)
    assert (outcome.code, "The reviews of me" in outcome.text) == (3, True)


def test_every_gating_variant_needs_a_partner_of_its_own(project):
    cases = [{"input": {"x": n}, "expected": n} for n in range(30)]
    project.prompt(name="other")
    project.prompt(name="aside", tests={"skip": True})
    refund = project.root / "prompts/refund.yaml"
    project.prompt("Now SAY <<x>>", cases=cases, name="refund")
    project("run")
    project("run", "prompts=other,refund")
    assert project("compare", GATE).code == 0
    refund.unlink()
    project.prompt("SAY no <<x>>", cases=cases, name="refunds")
    project("run")
    outcome = project("compare", 1, 3, GATE)
    assert (outcome.code, "refund gated in run 1, with no partner" in outcome.text) == (3, True)
    project("run", "prompts=other", "temperature=0,1")
    project("run", "prompts=other", "temperature=0.5")
    assert (project("compare", 4, 5, GATE).code, project("compare", 5, 4, GATE).code) == (3, 0)


@pytest.mark.parametrize(
    ("before", "after", "overrides", "code"),
    [
        (["+++"] * 9, ["+"] * 9, [], 3),
        (["+++"] * 9, ["+++"] * 9, ["rule=any"], 3),
        (["+"] * 9, ["+"] * 9, ["rule=any"], 0),
        ("+" * 99, "+" * 98, [], 3),
        ("!" * 9, "+" * 9, [], 0),
        ("!" + "+" * 99, "x" + "+" * 99, [], 0),
        ("!" * 8 + "+" * 92, "x" * 8 + "+" * 92, [], 3),
        ("+++" + "x" * 97, "x" * 100, [], 3),
        (["++x"] * 7 + ["xxx"] * 9, ["+xx"] * 16, [], 3),
        ("+" * 9, "+" * 9 + "xxxxxxxx!", [], 0),
    ],
)
def test_tries_rules_and_unscored_cases(project, before, after, overrides, code):
    record(project, before)
    record(project, after, *overrides)
    assert project("compare", GATE).code == code


def test_a_python_rule_and_a_schema_are_checks(project):
    def gate(code, metrics=("exact_match",), **keys):
        tests = {"metrics_rollup": {"code": code}}
        record(
            project,
            [case(1, "+", outputs=["1"], expected="1")],
            tests=tests,
            metrics=metrics,
            **keys,
        )
        return project("compare", 1, "latest", GATE)

    gate("result = num_fails == 0")
    assert gate("result = (num_fails == 0)  # all").code == 0
    assert 'The Python rule "metrics_rollup" changed' in gate("result = True").text
    shown = ["exact_match", {"max_length": 1, "skip": True}]
    assert gate("result = num_fails == 0", shown).code == 3
    schema = {"schema": {"type": "integer"}}
    assert (
        '"structured_output" changed'
        in gate("result = num_fails == 0", structured_output=schema).text
    )


def test_a_rescore_of_the_baseline_measures_nothing(project, server):
    suite = Suite(project, server).accept()
    project("rescore")
    outcome = project("compare", "baseline.json", GATE)
    assert (outcome.code, "measured nothing new" in outcome.text) == (3, True)
    suite.run()
    project("rescore")
    assert project("compare", "baseline.json", GATE).code == 0


def test_a_format_1_baseline_cannot_vouch_for_python(project):
    released = Path(__file__).parents[1] / "formats/1"
    shutil.copytree(released / "project", project.root, dirs_exist_ok=True)
    project("run")

    def gate(variant):
        return project("compare", f"{released}/baseline.json:{variant}", f"1:{variant}", GATE)

    assert [gate(name).code for name in ("judged", "logged", "reasoning")] == [0, 0, 0]
    assert 'the metric "is_short" is the same' in gate("application").text


def test_files_that_were_read(project, server):
    suite = Suite(project, server, "python")

    def side(name, files):
        suite.accept()
        saved = (project.root / "baseline.json").read_text()

        def with_files(data):
            if "rule_name" in data:
                data["files"] = files
            return data

        project.write(name, json.dumps(json.loads(saved, object_hook=with_files)))
        return name

    old = side("old.json", {"clean": {"words.txt": "1"}, "subject": {"prompt.txt": "1"}})
    outcome = project("compare", old, side("a.json", {"subject": {"prompt.txt": "2"}}), GATE)
    assert (outcome.code, "prompt.txt, which the application reads" in outcome.text) == (0, True)
    outcome = project("compare", old, side("b.json", {"renamed": {"words.txt": "2"}}), GATE)
    assert (outcome.code, 'words.txt, which the metric "clean" reads' in outcome.text) == (3, True)


def test_experiments_with_functions_for_metrics(project):
    def run(limit):
        llmeval.run_experiment(
            models=[lambda call: "four"],
            prompts="<<x>>",
            dataset=[{"x": 1}],
            metrics=[lambda sample: len(sample.response) < limit],
            project=project.root,
        )

    for limit in 5, 5, 50:
        run(limit)
    assert (project("compare", 1, 2, GATE).code, project("compare", 1, 3, GATE).code) == (0, 3)


class Within:
    def __init__(self, limit):
        self.limit = limit

    def __repr__(self):
        return "within"

    def __call__(self, sample):
        return len(sample.response) < self.limit


def test_experiments_with_objects_for_metrics(project):
    for limit in 5, 5, 50:
        llmeval.run_experiment(
            models=[lambda call: "four"],
            prompts="<<x>>",
            dataset=[{"x": 1}],
            metrics=[Within(limit)],
            project=project.root,
        )
    assert (project("compare", 1, 2, GATE).code, project("compare", 1, 3, GATE).code) == (0, 3)
