"""Suggestions, their calibration, and the judge that scores like a reviewer."""

import random
import re

from llmeval import run_experiment
from llmeval.review.calibration import Calibration, Point, held_out_errors, independent_of
from llmeval.review.scales import ReviewScale
from tests.helpers.project import MODEL
from tests.helpers.reviews import JUDGED, STRICT, agreement, graded, lenient, rate, recorded, sheet
from tests.helpers.standin import error


def suggest(project, *options):
    return project("review", "suggest", "--reviewer", "ann", "--format", "json", *options)


def scores(done):
    return {row["case"]: row["suggested_score"] for row in done.json["suggestions"]}


def test_suggestions_are_calibrated_paid_for_once_and_no_reviews(history, server):
    done = suggest(history)
    assert scores(done) == {"c16": 1, "c17": 2, "c18": 3, "c19": 4}
    assert done.json["method"] == "calibrated" and "Made 20 calls" in done.err
    for row in done.json["suggestions"]:
        related = {f"c{n}" for n in range(int(row["case"][1:]) % 5, 16, 5)}
        assert related <= {review["case"] for review in row["drew_on"]}
    history("rescore")
    history("delete", "1")
    assert suggest(history).json["suggestions"][0]["suggested_comment"] == "drafted"
    assert "Made 0 calls" in suggest(history, "--again").err
    assert (server.stats["requests"], len(sheet(history))) == (20, 16)
    assert "4 suggestions for ann, by a model" in history("review", "suggest", "--reviewer=ann").out
    own = agreement(history)["suggestions"][-1]
    assert [own[key] for key in ("name", "n", "raw_mae")] == [MODEL, 16, 1] and own["mae"] < 0.25


def test_the_judge_sees_reviewed_text_only_in_fences_and_never_the_review_it_predicts(
    history, server
):
    suggest(history)
    assert len(server.requests) == 20
    for asked in server.requests:
        number = re.search(r"#(\d+)", graded(asked))[1]
        assert asked.prompt.count("note on") == 4 and f"note on c{number}." not in asked.prompt
        outside = re.sub(r"(?s)<(data-\w+)>.*?</\1>", "", asked.prompt)
        assert not re.search("note on|worth|Ask", outside)


def test_a_metric_is_calibrated_without_a_call(history, server):
    done = suggest(history, "--metric", "judge")
    assert scores(done) == {"c16": 1, "c17": 2, "c18": 3, "c19": 4} and not server.requests


def test_a_thin_history_and_a_useless_judge_are_admitted(history):
    rate(history, [1, 2], reviewer="bo")
    rate(history, [2] * 12, reviewer="cy")
    thin, flat = (suggest(history, "--metric=judge", "--reviewer", who) for who in ("bo", "cy"))
    assert "too thin" in thin.json["note"] and scores(thin)["c19"] == 5
    assert "cy's own average" in flat.json["note"] and set(scores(flat).values()) == {2}
    assert 'Did you mean "ann"?' in suggest(history, "--reviewer", "anne").text


def test_failures_limits_and_budgets_lose_no_draft(history, server):
    assert "budget" in suggest(history, "budget=0").err and not server.requests
    server.script = lambda asked: error(400) if "#19" in graded(asked) else lenient(asked)
    done = suggest(history)
    assert (done.code, len(scores(done))) == (3, 3) and "1 draft failed" in done.err
    server.script = lenient
    assert "Made 1 call;" in suggest(history).err
    assert len(scores(suggest(history, "judge_model=openai/gpt-4o", "--limit", "2"))) == 2
    assert server.requests[-1].body["model"] == "gpt-4o"
    assert "cannot sweep" in suggest(history, "judge_model=a,b").text


def test_an_experiment_has_no_files_but_can_name_its_judge(project):
    (project.root / "llmeval.yaml").unlink()
    rows = [{"id": f"c{n}", "x": n} for n in range(2)]
    run_experiment(models=MODEL, prompts="SAY <<x>>", dataset=rows, project=".", n_tries=1)
    rate(project, [3])
    assert "Suggestions need a judge" in suggest(project).text
    assert scores(suggest(project, f"judge_model={MODEL}")) == {"c1": 5}


def test_a_random_sample_gets_no_suggestions(history):
    assert len(sheet(history, "--sample", "20")) == 4
    assert scores(suggest(history, "--metric", "judge")) == {}


def test_a_held_out_error_owes_nothing_to_its_own_case():
    """Repeats of one case would give noise away, if they were split."""
    chooser, scale = random.Random(0), ReviewScale(0, 100)
    noise = [(str(n), chooser.uniform(0, 100), chooser.uniform(0, 100)) for n in range(12)]
    once = [Point(case, case, judge, human) for case, judge, human in noise]
    often = [p._replace(key=f"{p.key}-{n}") for p in once for n in range(5)]
    errors = [[e["average"] for e in held_out_errors(points, scale)] for points in (once, often)]
    assert errors[0] == errors[1][::5] and Calibration(often, scale).method == "average"
    shown = [Point("a", "x", 1, 1), Point("b", "y", 1, 1, ["x"]), Point("c", "z", 1, 1)]
    assert independent_of(shown, ["a"], []) == shown[2:]


def like(project, **options):
    project.prompt("Ask.", [{"judge": {"like": "ann", **options}}], [])
    return project("run")


def values(project):
    return [row["scores"][0]["value"] for row in project.rows()]


def test_a_like_judge_scores_as_its_reviewer_and_needs_a_threshold_to_gate(history):
    assert '"pass_at"' in like(history).text
    assert "must be above 1" in like(history, pass_at=1).text
    assert "who has no reviews" in like(history, like="zed").text
    assert like(history, pass_at=4).code == 1
    assert values(history) == STRICT
    assert "A model scoring like ann" in history.rows()[0]["scores"][0]["reason"]


def test_a_replys_own_review_has_no_part_in_its_like_judges_score(history, server):
    """Its review is changed to a score that would move the calibration, were it in it."""

    def third():
        like(history, pass_at=4, scale="0-100")
        return history.rows()[3]["scores"][0]["value"]

    rate(history, [score * 10 for score in JUDGED[:16]], "--scale", "0-100")
    before = third()
    rate(history, [20, 30, 40, 100], "--scale", "0-100")
    assert third() == before
    assert not any("note on c3." in a.prompt for a in server.requests if "#3;" in graded(a))


def test_a_reviewer_who_passed_everything_does_not_make_a_like_judge_pass_anything(history):
    rate(history, ["pass"] * 16)
    assert like(history).code == 1
    assert values(history) == [worth > 3 for worth in JUDGED]


def test_a_like_judge_without_its_model_is_inconclusive(history, server):
    server.script = lambda asked: error(400)
    assert like(history, pass_at=2).code == 3


def test_resuming_grades_again_only_after_the_history_has_changed(history, server):
    like(history, pass_at=4)
    calls = server.stats["requests"]
    history("run", "--resume")
    assert server.stats["requests"] == calls
    rate(history, JUDGED[:16])
    history("run", "--resume")
    assert values(history) == JUDGED


def test_the_real_local_model_drafts_a_review(project):
    model = "local/HuggingFaceTB/SmolLM2-360M-Instruct"
    recorded(project, [5, 1], ["Lovely food.", "Awful food."], judge_model=model)
    rate(project, [5], comment="Glowing.")
    [made] = suggest(project).json["suggestions"]
    assert made["judge"] == model and made["suggested_comment"]
    assert made["drew_on"][0]["case"] == "c0" and 1 <= made["suggested_score"] <= 5
