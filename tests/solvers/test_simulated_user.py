"""A model with a goal plays the user."""

import itertools
import json
import sys

import pytest

import llmeval
from tests.helpers.agents import in_order, kinds, tool
from tests.helpers.project import MODEL
from tests.helpers.standin import error

USER = "openai/gpt-4o"
SYSTEM = [{"role": "system", "content": "PRIVATE rules"}]
CASES = [{"input": {"want": "a refund"}}]


def is_user(asked):
    return asked.body["model"] == "gpt-4o"


def play(server, *lines, subject=lambda asked: "Noted."):
    """The user says these lines in order, and a callable line is a script."""

    def script(asked):
        if not is_user(asked):
            return subject(asked)
        line = lines[sum(message["role"] == "assistant" for message in asked.turns)]
        return line(asked) if callable(line) else line

    server.script = script


@pytest.fixture
def talk(project):
    def write(text=None, metrics=({"contains": "Noted"},), cases=CASES, user=(), **keys):
        tests = {"user": {"goal": "Get <<want>>.", "model": USER} | dict(user)}
        project.prompt(text, metrics, cases, tests=tests, **{"messages": SYSTEM} | keys)

    return write


def said(row):
    return [step["text"] for step in row["steps"] if step["kind"] == "user"]


def test_it_opens_and_goes_on_until_it_is_done(project, server, talk):
    project.write(
        "m.py",
        """
        def sees(sample):
            asked = [m["content"] for m in sample.messages if m["role"] == "user"]
            spoken = [p.text for p in sample.transcript() if p.speaker == "user"]
            goal = sample.input["goal"]
            return asked == spoken == ["Hi.", "Order 7."] and goal == "Get a refund."
        """,
    )
    talk(metrics=[{"python": "m.py:sees"}], user={"persona": "In a hurry."})
    play(server, "Hi.", "Order 7.", "[DONE]")
    assert project("run").code == 0
    [row] = project.rows()
    assert (kinds(row), row["output"]) == (["user", "model", "user", "model"], "Noted.")
    assert [is_user(asked) for asked in server.requests] == [True, False, True, False, True]
    assert "In a hurry." in server.requests[0].turns[0]["content"]
    assert "refund" not in json.dumps([a.body for a in server.requests if not is_user(a)])
    assert project("rescore").code == 0
    assert len(server.requests) == 5


@pytest.mark.parametrize(
    ("last", "messages"),
    [
        ("**[done]**.", ["Hi."]),
        ("DONE", ["Hi."]),
        ("Yes, book it. [DONE]", ["Hi.", "Yes, book it."]),
        ("Done.", ["Hi.", "Done.", "More."]),
        ("Is it DONE?", ["Hi.", "Is it DONE?", "More."]),
    ],
)
def test_how_it_ends(project, server, talk, last, messages):
    talk(user={"max_turns": 3})
    play(server, "Hi.", last, "More.")
    assert project("run").code == 0
    assert said(project.rows()[0]) == messages


def test_it_sees_only_what_a_user_would(project, server, talk):
    examples = [{"role": role, "content": "PRIVATE example"} for role in ("user", "assistant")]
    history = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Welcome."}]
    cases = [{"input": {"want": "help"}, "expected": "PRIVATE", "history": history}]
    tools = [tool("look", result="PRIVATE data")]
    talk("Help me.", cases=cases, messages=SYSTEM + examples, tools=tools, temperature=0.3)
    loop = in_order(("look", {}))

    def subject(asked):
        return "<think>PRIVATE</think>Noted." if asked.turns[-1]["role"] == "tool" else loop(asked)

    play(server, None, None, "[DONE]", subject=subject)
    assert project("run").code == 0
    [asked] = filter(is_user, server.requests)
    assert [m["content"] for m in asked.turns[2:]] == ["Hello.", "Welcome.", "Help me.", "Noted."]
    assert "PRIVATE" not in json.dumps(asked.body)
    assert not asked.body.keys() & {"tools", "temperature"}


def test_it_answers_a_history_that_ends_with_the_assistant(project, server, talk):
    history = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Which?"}]
    talk(cases=[{"input": {"want": "x"}, "history": history}])
    play(server, None, "That one.", "[DONE]")
    assert project("run").code == 0
    assert [m["content"] for m in server.requests[1].turns[2:]] == ["Which?", "That one."]


@pytest.mark.parametrize(
    ("lines", "fault"),
    [
        (["[DONE]"], "before it had said anything"),
        (["Hi.", " "], "an empty message"),
        (["Hi.", {"content": "And", "finish_reason": "length"}], "cut off"),
        (["Hi.", lambda asked: error(400, "too long")], "too long"),
    ],
)
def test_its_faults_are_errors_that_resume_mends(project, server, talk, lines, fault):
    talk()
    play(server, *lines)
    assert project("run").code == 3
    [row] = project.rows()
    assert row["status"] == "error"
    assert row["error"].startswith("the simulated user")
    assert fault in row["error"]
    play(server, "Hi.", "[DONE]")
    assert project("run", "--resume").code == 0
    assert len(server.requests) == 4  # the three of a whole try, and the fault


def test_each_try_has_its_own_user_whose_cost_is_apart(project, server, talk):
    prices = {USER: {"input": 10**5, "output": 10**5}, MODEL: {"input": 1, "output": 1}}
    talk(metrics=[{"max_cost": 0.01}], n_tries=3, prices=prices, user={"max_tokens": 10})
    numbers = itertools.count()
    play(server, lambda asked: f"Hi {next(numbers)}.", "[DONE]")
    outcome = project("run")
    assert (outcome.code, "for simulated users" in outcome.text) == (0, True)
    assert len({said(row)[0] for row in project.rows()}) == 3
    run = project("report", "--format", "json").json["runs"][-1]
    assert run["subject_cost"] < 0.01 < 1 < run["user_cost"]
    assert project("run", "cache=true").code == 0
    assert len(server.requests) == 9
    assert project("run", "budget=1").code == 3
    assert len(server.requests) == 9


def test_a_resumed_budget_counts_what_the_user_has_spent(project, server, talk):
    prices = {USER: {"input": 0, "output": 10**6}, MODEL: {"input": 0, "output": 0}}
    talk(prices=prices, user={"max_tokens": 1}, budget=2.5)
    play(server, *"abcdefgh")
    assert [project("run").code, project("run", "--resume").code] == [3, 3]
    assert sum(map(is_user, server.requests)) == 2


def test_the_dry_run_counts_it(project, server, talk):
    talk(user={"max_turns": 4}, n_tries=2)
    text = project("run", "--dry-run").text
    assert "Subject: 2 to 8 calls" in text
    assert "Simulated user: 4 to 8 calls" in text
    assert "Get a refund." in text


@pytest.mark.parametrize("change", ["user.persona=Rude", "user.max_turns=2", "user.temperature=0"])
def test_another_user_is_another_variant(project, server, talk, change):
    talk()
    play(server, "Hi.", "[DONE]")
    project("run")
    assert "cannot be resumed" in project("run", "--resume", change).text
    project("run", "cache=true", change)
    assert len(server.requests) == 6
    assert project("compare", "--fail-on-regression").code == 3


def test_a_rescore_keeps_the_goal_that_the_user_had(project, server, talk):
    metrics = [{"contains": "<<goal>>"}]
    talk(metrics=metrics)
    play(server, "Hi.", "[DONE]", subject=lambda asked: "Get a refund.")
    assert project("run").code == 0
    talk(metrics=metrics, user={"goal": "Demand <<want>>."})
    assert project("rescore").code == 0


def test_its_key_is_not_stored(project, server, talk):
    talk(user={"api_key": (key := "sk-user-9f8e7d6c5b4a39281706")})
    play(server, "Hi.", "[DONE]")
    assert project("run").code == 0
    assert key in server.requests[0].headers["authorization"]
    assert key.encode() not in b"".join(p.read_bytes() for p in project.root.glob(".llmeval/*.db*"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"user": {"model": None}}, "needs a model to play the user"),
        ({"user": {"max_turn": 3}}, 'Did you mean "max_turns"'),
        ({"user": {"max_turns": 0}}, "user.max_turns is 0"),
        ({"user": {"goal": None}}, 'needs the key "goal"'),
        ({"user": {"goal": "<<wish>>"}}, "lacks <<wish>>"),
        ({"user": {"goal": "<<want>>"}, "cases": [{"input": {"want": ""}}]}, "Give it a goal"),
        ({"cases": [{"input": {"want": "x"}, "turns": ["Hi."]}]}, 'has "turns"'),
    ],
)
def test_a_bad_user_is_refused(project, server, talk, keys, message):
    talk(**keys)
    outcome = project("run")
    assert (outcome.code, len(server.requests)) == (2, 0)
    assert message in outcome.text


def test_it_talks_to_an_application_in_an_experiment(server):
    sessions = []

    def bot(call):
        sessions.append(call.session)
        assert not call.input
        return f"Heard {len(call.messages)}."

    play(server, "Hi.", "Again.", "[DONE]")
    found = llmeval.run_experiment(
        models=bot,
        prompts={"chat": []},
        dataset=[{"goal": "Chat."}, {"goal": "Complain."}],
        inputs=[],
        metrics=[{"exact_match": "Heard 3."}],
        user={"goal": "<<goal>>"},
        judge_model=USER,
        n_tries=1,
    )
    assert found.passed
    assert (len(sessions), len(set(sessions))) == (4, 2)


def test_it_talks_to_a_command(project, server, talk):
    project.write("bot.py", "import sys; print('Noted:', sys.argv[1])")
    applications = {"bot": {"command": [sys.executable, "bot.py", "<<last_message>>"]}}
    metrics = [{"exact_match": "Noted: Again."}]
    talk(metrics=metrics, messages=[], model="app/bot", applications=applications)
    play(server, "Hi.", "Again.", "[DONE]")
    assert "first message" in project("run", "--dry-run").text
    assert project("run").code == 0
