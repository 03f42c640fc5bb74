"""`tool_calls` with `only` and `ignore_failed`, and `max_steps`."""

import json

import pytest

import llmeval
from llmeval import Reply, Step
from tests.helpers.project import SHARED_DATA, public_data
from tests.helpers.scoring import scored

BOOKED = Reply(
    "Booked.",
    steps=[
        Step("tool", "search", result="Error codes are listed here."),
        Step("tool", "book_seat", error="sold out"),
        Step("tool", "book_seat", result="Error: no card"),
        Step("tool", "book_seat", result={"note": "No Error"}),
    ],
)


@pytest.mark.parametrize(
    ("options", "expected", "status"),
    [
        ({"only": "book_*"}, ["book_seat"] * 3, "pass"),
        ({"only": "book_*"}, ["book_seat"], "fail"),
        ({"only": "book_*", "ignore_failed": True}, ["book_seat"] * 2, "pass"),
        ({"only": "book_*", "ignore_failed": "^Error"}, ["book_seat"], "pass"),
        ({"only": "book_*", "ignore_failed": "^Error"}, ["look_up", "book_seat"], "pass"),
        ({"only": "book_*", "ignore_failed": "^Error", "value": []}, [], "fail"),
        ({"ignore_failed": "Error"}, ["book_seat"], "fail"),
        ({"only": ["cancel", "book"], "value": []}, [], "pass"),
    ],
)
def test_which_calls_count(options, expected, status):
    assert scored({"tool_calls": options}, BOOKED, expected=expected).status == status
    unseen = scored({"tool_calls": options}, "Booked.", expected=expected)
    assert (unseen.status, "reported no steps" in unseen.reason) == ("error", True)


@pytest.mark.parametrize(
    "options",
    [
        {"only": []},
        {"only": "bok_*", "value": ["book_seat"]},
        {"ignore_failed": "("},
        {"ignore_failed": ""},
        {"ignore_failed": "Error|"},
    ],
)
def test_options_that_would_check_nothing_are_refused(options):
    with pytest.raises(llmeval.ConfigError):
        scored({"tool_calls": options}, BOOKED, expected=[])


def test_only_cannot_turn_an_answer_or_a_ban_into_no_call():
    metric = {"tool_calls": {"only": "book_*"}}
    for spec, expected in (metric, "Booked."), ({"not": metric}, ["search"]):
        with pytest.raises(llmeval.ConfigError, match="To ban those tools"):
            scored(spec, BOOKED, expected=expected)


def test_max_steps():
    assert [scored({"max_steps": n}, BOOKED).status for n in (3, 4)] == ["fail", "pass"]
    talk = Reply("Hi.", steps=[Step("user", text="Hello."), Step("tool", "a")], context=["d"])
    assert scored({"max_steps": 9}, talk).value == 2
    for unseen in "Hi.", Reply("Hi.", context=["d"]):
        assert scored({"max_steps": 9}, unseen).status == "error"
        assert scored({"not": {"max_steps": 9}}, unseen).status == "error"
    assert scored({"max_steps": 0}, Reply("Hi.", context=["d"])).status == "fail"


def test_a_log_may_list_bare_calls(project):
    calls = [{"name": "pay", "arguments": {}, "failed": flag} for flag in (True, False)]
    project.write("d.jsonl", [{"steps": calls}, {"steps": calls[:1]}])
    metrics = [{"tool_calls": ["pay"], "ignore_failed": True}]
    project.prompt(None, metrics, [], dataset="d.jsonl")
    project("run", "model=recorded")
    assert [row["status"] for row in project.rows()] == ["pass", "fail"]


def test_configuration_alone_agrees_with_the_rewards_of_tau_bench(project):
    trials = public_data("tau_airline/calls.jsonl")
    prompt = f"""
    model: recorded
    dataset: {json.dumps(str(SHARED_DATA / "tau_airline/calls.jsonl"))}
    columns: {{steps: calls, expected: expected_calls}}
    tests:
      metrics:
        - tool_calls:
            only: [book_reservation, cancel_reservation, update_reservation_*, send_certificate]
            ignore_failed: true
    """
    project.write("prompts/airline.yaml", prompt)
    outcome = project("run")
    assert outcome.code == 1, outcome.text
    statuses = [row["status"] for row in project.rows()]
    rewards = ["pass" if trial["reward"] else "fail" for trial in trials]
    assert sum(a == b for a, b in zip(statuses, rewards, strict=True)) == 195


def test_a_failure_names_the_argument_that_differs():
    def booking(bags):
        return {"note": "long " * 40, "seats": [{"bags": bags}]}

    expected = [{"name": "book", "arguments": booking(bags)} for bags in (1, 2)]
    steps = [Step("tool", "book", arguments=booking(bags) | {"id": 7}) for bags in (1, 3)]
    for loose, ending in (True, "book.seats[0].bags is 3, not 2"), (False, 'should not have "id"'):
        metric = {"tool_calls": {"other_arguments": loose}}
        assert scored(metric, Reply("Done.", steps=steps), expected=expected).reason.endswith(
            ending
        )


def test_a_broken_ban_names_only_the_banned_calls():
    steps = [Step("tool", "search"), *(Step("tool", "refund", arguments={"id": n}) for n in (6, 7))]
    ban = {"not": {"tool_calls": [{"name": "refund", "arguments": {"id": 7}}]}}
    score = scored(ban, Reply("Done.", steps=steps))
    assert (score.status, score.reason) == ("fail", 'called refund({"id": 7})')
