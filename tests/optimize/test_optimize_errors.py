"""Errors are not held against a candidate, and never make a gain."""

import pytest

from tests.helpers.optimizing import has_examples, optimize, rows, task
from tests.helpers.standin import error

CASES = rows(180, tagged=True)
VAL, TEST = ([row["x"] for row in CASES[side::3]] for side in (1, 2))


def scripted(project, server, *, gains, errs):
    """Examples fix the cases in `gains`, and the rest fail under both prompts."""

    def script(asked):
        if errs(asked):
            return error(400)
        return asked.prompt.upper() if has_examples(asked) and asked.prompt in gains else "?"

    task(project, server, CASES)
    server.script = script


def test_a_few_cases_that_err_under_both_prompts_do_not_hide_a_gain(project, server):
    scripted(project, server, gains=VAL + TEST[:9], errs=lambda asked: asked.prompt in TEST[-6:])
    code, found = optimize(project)
    assert (code, found["outcome"], found["fixed"], found["broken"]) == (0, "better", 9, 0)
    assert (found["before"], found["after"]) == (0, pytest.approx(9 / 54))
    assert (found["test_cases"], found["scored_cases"], found["unscored"]) == (60, 54, 6)


def test_a_gain_on_the_few_cases_that_were_scored_is_not_claimed(project, server):
    scripted(project, server, gains=VAL + TEST, errs=lambda asked: asked.prompt in TEST[9:])
    code, found = optimize(project)
    assert (code, found["outcome"], found["file"]) == (3, "inconclusive", None)


def test_a_gain_that_the_new_prompts_own_errors_could_undo_is_not_claimed(project, server):
    def script(asked):
        if asked.prompt in TEST[-6:]:  # which the old prompt passes
            return error(400) if has_examples(asked) else asked.prompt.upper()
        is_fixed = has_examples(asked) and asked.prompt in VAL + TEST[:7]
        return asked.prompt.upper() if is_fixed else "?"

    task(project, server, CASES)
    server.script = script
    code, found = optimize(project)
    assert (code, found["outcome"], found["file"]) == (3, "inconclusive", None)


def test_with_no_test_case_scored_there_are_no_rates(project, server):
    scripted(project, server, gains=VAL, errs=lambda asked: asked.prompt in TEST)
    code, found = optimize(project)
    assert (code, found["before"], found["after"], found["scored_cases"]) == (3, None, None, 0)


def test_errors_on_the_validation_cases_do_not_keep_a_candidate_from_its_test(project, server):
    gains = VAL[::10] + VAL[1::10] + VAL[2::10] + TEST
    scripted(project, server, gains=gains, errs=lambda asked: asked.prompt in VAL[5::6])
    assert optimize(project)[1]["outcome"] == "better"


def test_a_prompt_with_many_errors_says_how_many(project, server):
    scripted(project, server, gains=(), errs=lambda asked: True)
    assert "could not be scored on 50 of 50 validation cases" in optimize(project)[1]["reason"]
