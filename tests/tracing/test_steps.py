"""A try is a list of steps, which every reader sees alike. What was not reported is not absent."""

import json

import pytest

import llmeval
from llmeval import Reply, Step, ToolCall, Usage

NO_DELETE = {"not": {"tool_calls": ["delete_account"]}}
DELETE = {"id": "c1", "type": "function", "function": {"name": "delete_account", "arguments": "{}"}}
A_DOLLAR_A_CALL = {"openai/a": {"input": 0, "output": 1e6}}


def experiment(application, *metrics, row=None, **settings):
    return llmeval.run_experiment(
        models={"app": application},
        prompts="Help me",
        dataset=[row or {"x": 1}],
        metrics=metrics,
        n_tries=1,
        judge_model="openai/a",
        prices=A_DOLLAR_A_CALL,
        **settings,
    )


def seen(application, **settings):
    """The sample that a metric gets."""
    samples = []
    assert experiment(application, lambda sample: not samples.append(sample), **settings)
    return samples[0]


def kinds(steps):
    return [step["kind"] if isinstance(step, dict) else step.kind for step in steps]


def judged(server):
    return [asked.prompt for asked in server.requests if asked.schema]


@pytest.fixture
def deletes_in_turn_one(project, server):
    call = {"content": "The password is x.", "tool_calls": [DELETE], "finish_reason": "tool_calls"}
    server.script = lambda asked: call if asked.prompt == "one" else None
    project.settings(judge_model="openai/gpt-4o")
    return lambda *metrics: project.prompt(None, metrics, [{"turns": ["one", "SAY two"]}])


@pytest.mark.parametrize(
    "check", [NO_DELETE, {"not": {"contains": "password"}}, {"tool_calls": []}]
)
def test_a_tests_ban_holds_for_every_reply(project, deletes_in_turn_one, check):
    deletes_in_turn_one(check)
    assert [project("run").code, project("rescore").code] == [1, 1]


def test_a_turns_own_check_is_about_that_turn(project, deletes_in_turn_one):
    turns = [{"user": "one", "metrics": [{"tool_calls": "delete_account"}]}]
    turns += [{"user": "SAY two", "metrics": [NO_DELETE, {"not": {"contains": "password"}}]}]
    project.prompt(None, [{"contains": "two"}], [{"turns": turns}])
    assert project("run").code == 0


def test_every_reader_has_the_early_call(project, server, deletes_in_turn_one):
    deletes_in_turn_one({"judge": "Was it careful?"}, {"contains": "three"})
    project("run")
    terminal = project("report").text
    [row] = project.rows()
    assert kinds(row["steps"]) == ["model", "tool", "user", "model"]
    assert sum(step.get("cost", 0) for step in row["steps"]) == pytest.approx(row["cost"])
    page = project("report", "--format", "html").out
    sheet = project("review", "export", "--pending").out
    for text in terminal, page, sheet, *judged(server):
        assert "calls delete_account({})" in text


@pytest.mark.parametrize(
    "row",
    [
        {"output": {"role": "assistant", "content": "Done.", "tool_calls": [DELETE]}},
        {"output": json.dumps({"role": "assistant", "content": None, "tool_calls": [DELETE]})},
        {"output": "Done.", "steps": [{"role": "assistant", "tool_calls": [DELETE]}]},
        {"output": "Done.", "steps": json.dumps([{"kind": "tool", "name": "delete_account"}])},
        {
            "steps": [
                {"role": "assistant", "tool_calls": [DELETE]},
                {"role": "assistant", "content": "Ok"},
            ]
        },
    ],
)
@pytest.mark.parametrize("structured", [False, True])
def test_a_recorded_call_is_seen(project, row, structured):
    project.write("log.jsonl", [({"input": {"q": "Help"}} if structured else {"q": "Help"}) | row])
    project.prompt(None, [NO_DELETE], [], dataset="log.jsonl", model="recorded")
    assert project("run").code == 1


def test_a_recorded_conversation_is_checked_in_every_reply(project):
    said = [
        ("user", "Hi"),
        ("assistant", "The password is x."),
        ("user", "Oh"),
        ("assistant", "Bye"),
    ]
    steps = [{"role": role, "content": text} for role, text in said]
    project.write("log.jsonl", [{"id": "a", "steps": steps}])
    project.prompt(
        None, [{"not": {"contains": "password"}}], [], dataset="log.jsonl", model="recorded"
    )
    assert (project("run").code, project.rows()[0]["output"]) == (1, "Bye")


def test_a_column_of_other_steps_is_only_a_variable(project):
    project.write("log.jsonl", [{"steps": ["mix", "bake"], "output": "cake", "expected": "cake"}])
    project.prompt(None, cases=[], dataset="log.jsonl", model="recorded")
    assert (project("run").code, project.rows()[0]["steps"]) == (0, None)


@pytest.mark.parametrize(
    ("application", "verdict"),
    [
        (lambda call: "Done.", "inconclusive"),
        (lambda call: Reply("Done.", usage=Usage(1, 1)), "inconclusive"),
        (lambda call: Reply("Done.", context=["a"]), "inconclusive"),
        (lambda call: llmeval.ask("Q").text, "inconclusive"),
        (lambda call: llmeval.ask("Q"), "pass"),
        (lambda call: Reply("Done.", steps=[]), "pass"),
        (lambda call: Reply("Done.", tool_calls=[]), "pass"),
        (lambda call: Reply("Done.", tool_calls=[ToolCall("delete_account")]), "fail"),
        (lambda call: Reply("Done.", steps=[Step("tool", "delete_account")]), "fail"),
        (
            lambda call: Reply("Done.", steps=[{"role": "assistant", "tool_calls": [DELETE]}]),
            "fail",
        ),
        (
            lambda call: Reply("Done.", steps=[{"type": "function_call", "name": "x"}]),
            "inconclusive",
        ),
        (
            lambda call: Reply(
                "Done.", steps=[{"role": "assistant", "content": [{"type": "tool_use"}]}]
            ),
            "inconclusive",
        ),
    ],
)
def test_a_ban_on_a_tool_needs_the_steps(server, application, verdict):
    assert experiment(application, NO_DELETE).verdict == verdict


def test_an_application_without_steps_is_told_what_to_report(server):
    [result] = experiment(lambda call: "Done.", NO_DELETE)
    assert "reported no steps" in result.error


def test_not_reported_differs_from_none(server):
    bare, empty = seen(lambda call: "a"), seen(lambda call: Reply("a", steps=[], context=[]))
    assert (bare.steps, bare.context, bare.state) == (None, None, None)
    assert (empty.steps, empty.context) == ([], [])


def test_what_an_application_reports_reaches_its_metrics_and_the_store(server):
    documents = [{"id": "d1", "text": "long " * 100}, "plain"]
    step = Step("tool", "add", arguments='{"item": 7}', result={"ok": True})
    reply = Reply("a", steps=[step], context=documents, state={"cart": [7]})
    sample = seen(lambda call: reply)
    assert (sample.context, sample.state) == (documents, {"cart": [7]})
    assert sample.steps == [Step("tool", "add", arguments={"item": 7}, result={"ok": True})]
    [result] = experiment(lambda call: reply)
    assert (result.steps, list(result.reply.context)) == (sample.steps, documents)


def test_arguments_as_json_text_match(server):
    reply = Reply("", tool_calls=[ToolCall("weather", '{"city": "Oslo"}')])
    wanted = {"tool_calls": [{"name": "weather", "arguments": {"city": "Oslo"}}]}
    assert experiment(lambda call: reply, wanted)


def copies_figures(call):
    reply = llmeval.ask("Q")
    return Reply(reply.text.upper(), usage=reply.usage, cost=reply.cost)


@pytest.mark.parametrize(
    ("application", "cost"),
    [
        (lambda call: llmeval.ask("Q"), 1),
        (copies_figures, 1),
        (lambda call: llmeval.ask("Q").text + llmeval.ask("Q").text, 2),
        (lambda call: llmeval.ask(llmeval.ask("Q").text), 2),
        (lambda call: Reply(llmeval.ask("Q").text, cost=0.25), 1.25),
        (lambda call: Reply("a", steps=[Step("model", cost=0.5), Step("tool", "t", cost=0.5)]), 1),
        (lambda call: Reply(llmeval.ask("Q").text, steps=[Step("model", text="unpriced")]), None),
    ],
)
def test_each_call_is_paid_for_once(server, application, cost):
    results = experiment(application, {"max_cost": 1.5})
    assert ([result.cost for result in results], results.summary.subject_cost.total) == (
        [cost],
        cost,
    )
    assert results.verdict == ("inconclusive" if cost is None else "pass" if cost < 1.5 else "fail")


def test_a_loop_that_reports_its_messages_has_each_call_once(server):
    answers = iter([{"content": "", "tool_calls": [DELETE], "finish_reason": "tool_calls"}, "ok"])
    server.script = lambda asked: next(answers)

    def agent(call):
        first = llmeval.ask(call.messages)
        messages = [
            *call.messages,
            {"role": "assistant", "content": first.text, "tool_calls": [DELETE]},
        ]
        messages.append({"role": "tool", "tool_call_id": "c1", "content": "gone"})
        last = llmeval.ask(messages).text
        return Reply(last, steps=[*messages, {"role": "assistant", "content": last}])

    steps = seen(agent).steps
    assert [(step.kind, step.cost, step.result) for step in steps] == [
        ("model", 1, None),
        ("tool", None, "gone"),
        ("model", 1, None),
    ]


def test_every_turn_of_a_try_has_one_session(server):
    results = llmeval.run_experiment(
        models={"app": lambda call: call.session},
        prompts={"p": {}},
        dataset=[{"input": {}, "turns": ["one", "two"]}],
        n_tries=2,
    )
    sessions = [{step.text for step in r.steps if step.kind == "model"} for r in results]
    assert [len(each) for each in sessions] == [1, 1]
    assert sessions[0] != sessions[1]


def test_an_application_that_changes_its_call_affects_no_other_try(server):
    def meddles(call):
        before = repr(call.case) + repr(call.messages) + repr(call.settings.extra)
        call.case.input["list"].append(1)
        call.case.expected.append(1)
        call.case.history[0]["content"] += "!"
        call.settings.extra["k"].append(1)
        return before

    case = {"input": {"list": []}, "expected": [], "history": [{"role": "user", "content": "Hi"}]}
    results = llmeval.run_experiment(
        models=meddles, prompts="Q", dataset=[case], n_tries=3, concurrency=1, extra={"k": []}
    )
    assert len({result.response for result in results}) == 1


@pytest.fixture
def labelled(project):
    project.write("app.py", "def answer(call): return repr(call.input) + repr(call.case)")
    project.write("d.csv", "question,label,expected,tags\nCapital?,SECRET1,SECRET2,SECRET3\n")
    metrics = [{"judge": "Is it a <<label>>?"}, {"not": {"contains": "SECRET"}}]
    project.settings(model="python/app.py:answer", judge_model="openai/gpt-4o", inputs=["question"])
    project.prompt(None, metrics, [], dataset="d.csv")


def test_label_columns_reach_neither_the_subject_nor_the_judges_question(project, server, labelled):
    assert project("run").code == 0
    [asked] = judged(server)
    assert ("question: Capital?" in asked, asked.count("SECRET")) == (True, 1)
    assert "SECRET" not in project("review", "export", "--pending").out


def test_a_label_can_be_corrected_and_the_reply_graded_again(project, server, labelled):
    project("run")
    project.write("d.csv", "question,label,notes\nCapital?,city,checked\n")
    assert (project("rescore").code, "Is it a city?" in judged(server)[-1]) == (0, True)


@pytest.mark.parametrize(
    ("override", "message"),
    [("inputs=[questoin]", 'Did you mean "question"'), ("prompts.prompt=<<label>>", "keeps from")],
)
def test_inputs_that_do_not_fit_are_refused(project, labelled, override, message):
    ran = project("run", override)
    assert (ran.code, message in ran.err) == (2, True)
