"""Comparisons and reports claim no more than the runs show."""

import json
import random
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

import llmeval
from llmeval.reports import outline, tables
from tests.helpers.recorded import case, record
from tests.helpers.standin import Raw

GATE = "--fail-on-regression"


def comparison(project, *sides):
    return project("compare", *sides, "--format", "json").json["comparisons"][0]


def test_cases_chosen_for_failing_prove_no_change(project, server):
    coin = random.Random(1)
    server.script = lambda asked: coin.choice(["yes", "no"])
    project.prompt(cases=[{"input": {"x": n}, "expected": "yes"} for n in range(80)])
    project("run")
    project("run", "--failed")
    project("export", "--format", "baseline", "-o", "failed.json")
    project("rescore")
    for before, after in (1, 2), (1, 3), (1, "failed.json"), (2, 1), ("failed.json", 1):
        found = comparison(project, before, after)
        assert (found["outcome"], found["p_value"] < 0.01) == ("unclear", True)
        assert "the cases were chosen for failing in run 1" in found["sentence"]
        assert project("compare", before, after, GATE).code == 3


def test_an_edited_application_is_named(project):
    code = "import words\ndef answer(call):\n    return words.HI\ndef other():\n    return 1\n"
    project.settings(model="python/app.py:answer")
    project.prompt()
    for app, words in (
        (code, "HI = 'hi'"),
        (code.replace("1", "2"), "HI = 'hi'"),
        (code, "HI = 'o'"),
    ):
        project.write("app.py", app)
        project.write("words.py", words)
        project.process("run")
    assert "The prompt and the settings are the same" in project("compare", 1, 2).text
    text = project("compare", 1, 3).text
    assert ("The application's code changed" in text, "are the same" in text) == (True, False)


def ran(project, *arguments):
    assert project("run", *arguments).code != 2
    return [(row["variant"], row["input"]["x"]) for row in project.rows()]


def test_failed_leaves_out_only_what_is_known_to_have_passed(project):
    def write(**expected):
        project.prompt(cases=[{"input": {"x": x}, "expected": e} for x, e in expected.items()])

    def again():
        return "".join(x for _, x in ran(project, "--failed"))

    write(a="a", b="no", c="no", d="d")
    project("run")
    write(a="a", B="no", c="c", d="d")
    assert again() == "Bc"
    assert again() == "B"
    write(a="other", B="no", c="c", d="d", e="e")
    assert again() == "aBe"


def test_failed_follows_each_variant_and_keeps_to_a_sample(project):
    project.prompt("SAY <<v>>", cases=[{"input": {"x": n}, "expected": "a"} for n in range(9)])
    first = ran(project, "vars.v=a,b", "sample=3")
    failing = [(variant, x) for variant, x in first if variant.endswith("=b")]
    assert ran(project, "--failed") == ran(project, "--failed") == failing
    assert len(failing) == 3


def test_aggregate_agrees_with_the_summary(project):
    record(project, ["+++", "x!!", "+x!", case(9, "+++", skip=True)], "temperature=0,1")
    results = llmeval.load_run(path=project.root)
    variant = results.summary.variants[0]
    total = results.aggregate("variant")[variant.info.label]
    assert total.pass_rate == variant.pass_rate == 0.5
    assert (total.passed, total.failed, total.errors, total.tries) == (4, 2, 3, 9)
    assert total.scores == {"check": variant.scores[0].normalized}
    assert results.aggregate("model")["recorded"].pass_rate == 0.5


def test_one_price_has_no_cheapest(project):
    project.write(
        "app.py",
        """
        import llmeval
        def answer(call):
            return llmeval.Reply("hi", cost=0.1)
        """,
    )
    project.prompt()
    project("run", "model=python/app.py:answer", "n_tries=1,3,7")
    [run] = project("report", "--format", "json").json["runs"]
    assert len({variant["cost_per_try"] for variant in run["variants"]}) > 1
    assert run["rankings"][0]["cheapest"] is None


@pytest.mark.parametrize(
    "metric", ["number", {"name": "sum", "number": "<<x>>"}, {"tolerance": 1, "number": None}]
)
def test_different_sums_have_no_mean(project, metric):
    cases = [{"input": {"x": x}, "expected": x} for x in (20, 34600)]
    project.prompt(metrics=[metric, metric, {"max_length": 9}], cases=cases)
    assert "17,310" not in project("run").text
    assert [score["mean"] for score in project.variants()[0]["scores"][:2]] == [None, None]
    assert 17310 not in llmeval.load_run().aggregate("variant")["p"].scores.values()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x,expected\na,a\nb,b\nb,b\n", "x,notes,expected\nb,n1,b\na,n2,a\nb,n3,b\n"),
        ("x,notes,expected\na,1,a\nb,2,b\nc,,c\n", "x,remarks,expected\nc,,c\na,1,a\nb,2,b\n"),
        ("x,expected\na,a\na,b\nc,c\n", "x,expected\nc,c\na,b\na,a\n"),
    ],
)
def test_cases_pair_across_columns_and_orders(project, before, after):
    project.prompt(cases=[], dataset="d.csv")
    for text in before, after:
        project.write("d.csv", text)
        project("run")
    for sides in (1, 2), (2, 1):
        assert comparison(project, *sides)["shared_cases"] == 3
        assert project("compare", *sides, GATE).code == 0


def test_other_questions_do_not_pair_by_a_shared_label(project):
    for column, rows in ("x", "a,en,y\nb,en,y\n"), ("q", "c,en,y\nd,en,y\n"):
        project.write("d.csv", f"{column},lang,expected\n{rows}")
        project.prompt(f"SAY <<{column}>>", cases=[], dataset="d.csv")
        project("run")
    assert comparison(project)["shared_cases"] == 0


def test_every_report_counts_replies_cut_at_max_tokens(project, server):
    project.prompt(cases=[{"input": {"x": x}, "expected": x} for x in "abc"])
    project("run")
    server.script = lambda a: (
        None if "c" in a.prompt else {"content": "a", "finish_reason": "length"}
    )
    said = "2 replies were cut off at max_tokens"
    assert said in project("run", "max_tokens=5").text
    for form in "md", "html":
        assert said in project("report", "--format", form).text.replace("\\_", "_").replace("`", "")
    run = project("report", "--format", "json").json["runs"][-1]
    assert run["truncated_tries"] == run["variants"][0]["truncated_tries"] == 2
    suite = ElementTree.fromstring(project("report", "--format", "junit").out)[0]
    assert suite.find("properties/property").attrib == {"name": "truncated_tries", "value": "2"}
    assert "cut off at max_tokens, and graded: 0 before, 2 after" in project("compare").text


def test_cost_that_is_not_confirmed(project, server):
    project.prompt()
    answers = iter([Raw(0)])
    server.script = lambda asked: next(answers, None)
    outcome = project("run", "budget=1", "max_tokens=1000")
    [run] = json.loads(project("report", "--format", "json").out)["runs"]
    assert run["unconfirmed_cost"] > 0
    assert "more may have been billed" in outcome.text


def test_an_earlier_partial_run_says_how_to_resume_it(project):
    project.prompt()
    project("run", "budget=0", "max_tokens=10")
    project("run")
    assert 'Go on with "llmeval run --resume 1"' in project("report", 1).text


@pytest.mark.parametrize(("verdict", "overall"), [("inconclusive", "pass"), ("fail", "fail")])
def test_a_continued_run_counts_only_if_it_failed(project, verdict, overall):
    record(project, "!" if verdict == "inconclusive" else "x")
    record(project, "+")
    first, second = (results.summary for results in llmeval.load_runs())
    history = [first, replace(second, run=replace(second.run, source=1))]
    assert outline.overall(history, history[1]).text.split(": ")[1].startswith(overall.upper())
    assert outline.title(history[1].run).count("continues run 1") == 1
    assert tables.run_table(history).rows[1][3].startswith("continues run 1")
