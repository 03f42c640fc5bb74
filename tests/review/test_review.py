"""Reviews through the command line: importing, exporting, agreement and corrected pass rates."""

import random
import runpy
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmeval.core.errors import ConfigError
from llmeval.core.stats import paired
from llmeval.core.types import Case, Reply, ToolCall
from llmeval.review.exchanges import Exchange
from llmeval.review.measures import Pair, measure
from llmeval.review.scales import ReviewScale
from tests.helpers.project import public_data
from tests.helpers.reviews import agreement, hand_in, rate, recorded, sheet

BENCHMARK = str(Path(__file__).parents[2] / "benchmarks" / "review.py")


def test_a_replys_key_never_changes():
    """Stored reviews would lose their replies."""
    assert Exchange("Ask.", "Yes.").key == "r38e0401886ccb4262c06c971"


CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
ASKED = [{"role": "user", "content": "Ask."}]
IMAGE = {"file": "a.png", "sha256": "0123456789abcdef"}


@pytest.mark.parametrize(
    ("messages", "reply", "key"),
    [
        (ASKED, Reply("Yes."), "r38e0401886ccb4262c06c971"),
        (
            [{"role": "system", "content": "Be brief."}, *ASKED],
            Reply("Yes."),
            "r46b8869e35f14dc2df2dca13",
        ),
        (ASKED, Reply("Yes.", tool_calls=(ToolCall("f", {"x": 1}),)), "r7f3778e847b68e282af55810"),
        (
            [{"role": "assistant", "content": None, "tool_calls": [CALL]}],
            Reply("Yes."),
            "rf30946a2df2036966a9489cd",
        ),
        ([ASKED[0] | {"images": [IMAGE]}], Reply("Yes."), "rf46d63f850c3f2a8e4398bfa"),
        ([], Reply("Yes."), "rdc6c582d374b3dc92c164488"),
    ],
)
def test_the_wording_behind_a_key_never_changes(messages, reply, key):
    values = {"id": "c1", "question": "Ask.", "n": [1, None], "expected": "Yes."}
    assert Exchange.of(Case(values), messages, reply).key == key
    assert Exchange.of(Case(dict(reversed(values.items()))), messages, reply).key == key


def test_calling_a_tool_is_not_the_same_reply_as_writing_the_call():
    called, written = Reply(tool_calls=(ToolCall("f", {}),)), Reply("f({})")
    assert Exchange.of(Case(), ASKED, called) != Exchange.of(Case(), ASKED, written)


def test_importing_twice_adds_nothing_and_a_correction_keeps_the_earlier_entry(project):
    recorded(project, [1, 5])
    assert "Imported 2 reviews on the scale 1 to 5." in rate(project, [2, 4]).out
    assert "Imported 0 reviews. Skipped 2 rows already stored." in rate(project, [2, 4]).out
    assert "replacing 1" in rate(project, [3, 4], reviewer=" ANN ").out
    assert [(r["case"], r["score"]) for r in sheet(project)] == [("c1", "4"), ("c0", "3")]
    assert [r["score"] for r in sheet(project, "--history")] == ["2", "4", "3"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("c9,ann,3", 'row 3: run 1 has no reply for the case "c9"'),
        ("c1,ann,6", 'row 3: score is "6", but must be a number from 1 to 5'),
        ("c1,ann,nan", 'row 3: score is "nan"'),
        ("c1,,3", "row 3: reviewer is empty"),
        ("c0,ann,5", "row 3 and r.csv: row 2 review one reply differently"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_imported(project, row, message):
    recorded(project, [1, 5])
    project.write("r.csv", f"case,reviewer,score\nc0,ann,2\n{row}\n")
    done = project("review", "import", "r.csv")
    assert (done.code, sheet(project)) == (2, [])
    assert message in done.text


def test_a_sheet_as_a_european_spreadsheet_saves_it(project):
    recorded(project, [1, 5])
    text = "Reviews;;\r\n;;\r\nCase ;Reviewer;SCORE\r\nc0;Zoë;3,5\r\n c1;Zoë;4/5\r\n"
    project.write("r.csv", text.encode("utf-8-sig"))
    assert project("review", "import", "r.csv").code == 0
    assert [(r["reviewer"], r["score"]) for r in sheet(project)] == [("Zoë", "3.5"), ("Zoë", "4")]


def test_a_row_must_say_which_of_several_replies_it_means(project, server):
    replies = iter(range(100))
    server.script = lambda asked: f"reply {next(replies)}"
    project.prompt(cases=[{"name": "c0", "input": {"x": "a"}, "expected": "a"}])
    project("run", "n_tries=2", "temperature=0,1")
    assert 'Say which in a column "variant"' in rate(project, [3]).text
    assert 'Say which in a column "try"' in rate(project, [3], variant="p temperature=1").text
    assert rate(project, [3], **{"variant": "p temperature=1", "try": 2}).code == 0
    assert sheet(project)[0]["reply"] == project.rows()[3]["output"]
    assert "temperature" not in project("review", "export", "--pending").out


def test_a_runs_own_export_with_scores_added_can_be_imported(project):
    project.prompt("SAY one", name="a")
    project.prompt("SAY two", name="b")
    project("run")
    rows = [{k: row[k] for k in ("prompt", "model", "case", "try")} for row in project.rows()]
    hand_in(project, [rows[1] | {"score": "4E+00", "Comments": "kept"}], "--reviewer", "bo")
    assert [(r["reply"], r["score"], r["comment"]) for r in sheet(project)] == [
        ("two", "4", "kept")
    ]


def test_an_exported_try_is_reviewed_in_its_own_run(project):
    recorded(project, [1], ["old"])
    [row] = project.rows()
    recorded(project, [1], ["new"])
    hand_in(project, [row | {"score": 1}], "--reviewer", "bo")
    assert [review["reply"] for review in sheet(project)] == ["old"]
    gone = hand_in(project, [row | {"score": 1, "run": 9}], "--reviewer", "bo")
    assert 'row 2: There is no run "9"' in gone.text


def test_an_export_never_overwrites_reviews_that_were_not_imported(project):
    recorded(project, [1, 5])
    rows = sheet(project, "--pending", "--reviewer", "bo")
    filled = project.write("s.jsonl", [rows[0] | {"score": "3,5"}, rows[1]])
    before, again = filled.read_bytes(), ("review", "export", "-o", "s.jsonl")
    assert "line 1 holds a review that is not stored" in project(*again, "--pending").text
    assert filled.read_bytes() == before
    project("review", "import", "s.jsonl")
    rate(project, [2, 2], reviewer="bo")
    assert [project(*again, "--history").code, project(*again).code] == [0, 0]
    (project.root / ".llmeval").rename(project.root / "old")  # as in a fresh checkout
    assert (project(*again).code, len(filled.read_text().splitlines())) == (2, 2)


def test_a_review_on_a_wide_scale_can_be_read_back(project):
    project.write("wide.py", "import llmeval\ndef f(s): return llmeval.Grade(7, min=0, max=10000)")
    project.prompt(metrics=[{"python": "wide.py:f"}], cases=[{"name": "c0", "input": {"x": 1}}])
    project("run")
    rate(project, [5000])
    assert [(row["score"], row["scale"]) for row in sheet(project)] == [("5000", "0 to 10000")]


def test_a_conversation_is_reviewed_whole(project):
    project.prompt(None, cases=[{"turns": ["SAY a", {"user": "SAY b", "expected": "b"}]}])
    project("run")
    [row] = sheet(project, "--pending")
    assert (row["prompt"], row["reply"]) == ("user: SAY a\n\nassistant: a\n\nuser: SAY b", "b")


def test_reviews_follow_content_and_outlive_runs(project):
    recorded(project, [1, 5], ["bad", "good"])
    rate(project, [1, 5])
    project("rescore")
    assert agreement(project)["metrics"][0]["n"] == 2
    recorded(project, [3, 3, 2], ["new", "changed", "bad"])
    assert [(m["n"], m["mae"]) for m in agreement(project)["metrics"]] == [(1, 1)]
    assert {row["reply"] for row in sheet(project, "--pending")} == {"new", "changed"}
    project("delete", "--keep", "0")
    rows = sheet(project)
    assert [(r["prompt"], r["reply"]) for r in rows] == [("Ask.", "bad"), ("Ask.", "good")]
    assert "2 rows already stored" in hand_in(project, rows).out


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_an_export_comes_back_whole_and_holds_no_formula(project, name):
    recorded(project, [1, 5], ["=2+2", " two\nlines\n"])
    rate(project, ["PASS", "fail"], reviewer="@ann", comment='-1, "too"\nshort')
    before = sheet(project)
    assert [before[0][k] for k in ("reply", "reviewer", "score")] == ["'=2+2", "'@ann", "pass"]
    project("review", "export", "-o", name)
    assert "2 rows already stored" in project("review", "import", name).out
    (project.root / ".llmeval").rename(project.root / "old")
    assert "Imported 2 reviews" in project("review", "import", name).out
    assert [row | {"time": 0} for row in sheet(project)] == [row | {"time": 0} for row in before]
    project("run")
    assert agreement(project)["metrics"][0]["n"] == 2
    assert "no stored run has" in hand_in(project, [before[0] | {"reply_id": "r0"}]).text


def test_a_sheet_that_comes_back_after_another_run_reviews_the_replies_it_showed(project):
    recorded(project, [1, 5], ["a", "b"])
    rows = sheet(project, "--pending", "--reviewer", "bo")
    recorded(project, [1, 5], ["c", "d"])
    done = hand_in(project, [rows[0] | {"score": "2"}, rows[1]])
    assert "Imported 1 review on the scale 1 to 5. Skipped 1 row without a score." in done.out
    assert [row["reply"] for row in sheet(project)] == [rows[0]["reply"]]


def test_cases_with_one_text_keep_their_own_reviews_and_scores(project):
    recorded(project, [1, 5, 3], ["same", "same", "other"])
    rate(project, [1, 5, 3])
    assert "3 rows already stored" in rate(project, [1, 5, 3]).out
    assert [(m["n"], m["mae"]) for m in agreement(project)["metrics"]] == [(3, 0)]


def test_a_share_beside_a_judge_leaves_the_judges_scale_as_the_default(project):
    recorded(project, [1, 2, 4, 5], metrics=["judge", "share"])
    assert "on the scale 1 to 5" in rate(project, [1, 2, 4, 3]).out


def test_metrics_are_put_on_the_reviewers_scale_or_only_correlated(project):
    recorded(project, [1, 2, 4, 5], metrics=["judge", "bare", "tenths", "length"])
    assert "several scales" in rate(project, [1, 2, 4, 3]).text
    rate(project, [1, 2, 4, 3], "--scale", "1-5")
    rate(project, [1, 3, 4, 3], "--scale", "1-5", reviewer="bo")
    found = agreement(project, "--reviewer", "ann")["metrics"]
    assert [metric["mae"] for metric in found] == [0.5, 0.5, 0.5, None]
    assert [metric["spearman"] for metric in found] == pytest.approx([0.8] * 4)
    assert [worst["case"] for worst in found[0]["worst"]] == ["c3"]
    assert found[0]["confusion"][2] == [0, 0, 0, 0, 1]
    [pair] = agreement(project)["reviewers"]
    assert (pair["name"], pair["n"], pair["mae"]) == ("ann and bo", 4, 0.25)
    assert "ann gave 3, the metric 5" in project("review", "agreement").text


@pytest.mark.parametrize(
    ("judged", "people", "trust"),
    [
        ([1, 5] * 20, ["fail", "pass"] * 20, "reliable"),
        ([1, 5] * 4, ["fail", "pass"] * 4, "unknown"),
        ([5] * 40, ["pass"] * 40, "unknown"),
        ([5] * 39 + [1], ["pass"] * 39 + ["fail"], "unknown"),
        ([5] * 40, ["pass"] * 36 + ["fail"] * 4, "unreliable"),
    ],
)
def test_trust_needs_enough_cases_of_both_kinds(project, judged, people, trust):
    recorded(project, judged)
    rate(project, people)
    assert agreement(project)["metrics"][0]["trust"] == trust


def test_accepted_suggestions_are_in_no_figure(project):
    recorded(project, [1, 5, 3])
    rate(project, [1, 5, 3], origin="accepted")
    rate(project, [2], reviewer="bo")
    found = agreement(project)
    assert (found["accepted"], found["metrics"][0]["n"], found["reviewers"]) == (3, 1, [])
    assert "not a random sample" in found["pass_rates"][0]["refused"]


def test_only_a_finished_random_sample_corrects_the_pass_rate(project):
    judged = [5] * 320 + [1] * 80
    truth = ["fail" if judge == 1 or n % 2 else "pass" for n, judge in enumerate(judged)]
    recorded(project, judged)
    rate(project, truth[:60])
    [chosen] = agreement(project)["pass_rates"]
    assert chosen["corrected"] is None and "not a random sample" in chosen["refused"]
    rows = sheet(project, "--sample", "80", "--scale", "pass/fail", "--reviewer", "ann")
    assert sheet(project, "--sample", "10", "--scale", "pass/fail", "--reviewer", "ann") == rows
    rows = [row | {"score": truth[int(row["case"][1:])]} for row in rows]
    hand_in(project, rows[1:])
    assert "still has 1 reply to review" in agreement(project)["pass_rates"][0]["refused"]
    hand_in(project, rows)
    project("rescore")
    [found] = agreement(project)["pass_rates"]
    assert (found["judged"], found["n"]) == (0.8, 80)
    assert 0.2 < found["interval"][0] < 0.4 < found["interval"][1] < 0.6


def test_reviewing_everything_gives_the_exact_rate(project):
    recorded(project, [5, 5, 5, 1])
    rate(project, [4, 3, 2, 1])
    assert "--pass-at" in agreement(project)["pass_rates"][0]["refused"]
    assert agreement(project, "--pass-at", "3")["pass_rates"][0]["interval"] == [0.5, 0.5]
    assert project("review", "agreement", "--pass-at", "9").code == 2
    rate(project, [5, 5, 5, 5], reviewer="bo")
    for options, share in ([], 0.75), (["--reviewer", "ann"], 0.5):
        assert agreement(project, "--pass-at", "3", *options)["pass_rates"][0]["corrected"] == share


@pytest.mark.parametrize("size", [20, 50, 200])
@pytest.mark.parametrize(("lenient", "harsh"), [(0.02, 0), (0.1, 0.05), (0.3, 0.1), (0.5, 0)])
def test_the_interval_of_a_correction_holds_the_truth(size, lenient, harsh):
    chooser = random.Random(0)
    gaps = chooser.choices([-1, 1, 0], [lenient, harsh, 1 - lenient - harsh], k=2000)
    truth = sum(gaps) / len(gaps)
    intervals = [paired(chooser.sample(gaps, size)).interval for _ in range(400)]
    assert sum(low <= truth <= high for low, high in intervals) >= 0.93 * 400


@pytest.mark.parametrize("seed", range(5))
def test_figures_equal_those_of_scipy_and_statsmodels(seed):
    stats = pytest.importorskip("scipy.stats")
    kappa = pytest.importorskip("statsmodels.stats.inter_rater").cohens_kappa
    chooser = random.Random(seed)
    humans = [chooser.randint(1, 5) for _ in range(50)]
    others = [chooser.choice([human, chooser.randint(1, 5)]) for human in humans]
    pairs = [Pair(str(n // 2), *pair) for n, pair in enumerate(zip(humans, others, strict=True))]
    found = measure(pairs, ReviewScale(1, 5))
    assert [found.pearson, found.spearman, found.kappa, found.weighted_kappa] == pytest.approx(
        [
            stats.pearsonr(humans, others)[0],
            stats.spearmanr(humans, others)[0],
            kappa(found.confusion).kappa,
            kappa(found.confusion, wt="quadratic").kappa,
        ]
    )


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_correlation_does_not_depend_on_the_unit(unit):
    pairs = [Pair(str(n), n, value * unit) for n, value in enumerate([1, 3, 2], 1)]
    assert measure(pairs, ReviewScale(1, 5), on_scale=False).pearson == pytest.approx(0.5)


def test_an_import_error_shows_names_as_text(project):
    project.prompt(cases=[{"name": "a\x1b[2J", "input": {"x": 1}, "expected": 1}])
    project("run")
    assert "Choose from: a\\x1b[2J." in rate(project, [1]).err


@given(st.integers(-50, 50), st.integers(1, 100), st.text("0123456789.,/- e", max_size=6))
def test_a_score_is_within_its_scale_or_refused(low, span, text):
    scale = ReviewScale.parse(f"{low}-{low + span}")
    assert ReviewScale.parse(scale.name) == scale == ReviewScale(low, low + span)
    try:
        score = scale.read(text, "score")
    except ConfigError:
        return
    assert low <= score <= low + span and scale.read(scale.label(score), "score") == score


def test_the_published_figures_of_llm_rubric(tmp_path):
    rows = public_data("llm_rubric/dialogues.jsonl")
    found = runpy.run_path(BENCHMARK)["llm_rubric"](tmp_path, rows)
    figures = [round(found[name], 6) for name in ("n", "rmse", "pearson", "spearman")]
    assert figures == [223, 0.918676, 0.177301, 0.086675]
    [held_out] = found["held out"]
    assert (round(held_out["raw_mae"], 3), round(held_out["average_mae"], 3)) == (0.717, 0.507)
    assert held_out["n"] == 223 and held_out["mae"] <= held_out["average_mae"] + 0.01
