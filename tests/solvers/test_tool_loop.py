"""Tools with `python` or `result` are run, in a loop that can be resumed."""

import json
import sqlite3

import pytest

import llmeval
from tests.helpers.agents import calls, in_order, kinds, results, tool
from tests.helpers.project import MODEL, until
from tests.helpers.standin import error

TOOLS = """
    import asyncio, sys, time, uuid
    from pathlib import Path
    import llmeval

    def add(a, b): return a + b
    async def later(a):
        await asyncio.sleep(0)
        return {"a": a}
    def broken(): raise ValueError("no such city")
    def nothing(): pass
    def slow(): time.sleep(30)
    def lacking(): import no_such_package
    def exits(): sys.exit(1)
    def odd(): return object()
    def streams(): yield "a"
    def down(): raise llmeval.ModelError("the database is down")
    def keeps_a_set(call): call.state["seen"] = {1}
    def price(): return Path("price.txt").read_text()
    def asks(): return llmeval.ask("SAY found", model="openai/gpt-4o-mini").text
    def who(call): return call.input["customer"]
    def order(item, call):
        with open("orders.log", "a") as log:
            print(call.session, file=log)
        call.state.setdefault("cart", []).append(item)
        return uuid.uuid4().hex
"""
ADD = tool("add", "a", "b", python="tools.py:add")
ORDER = tool("order", "item", python="tools.py:order")
SAYS = [{"max_cost": 1}]


def own(name):
    return tool(name, python=f"tools.py:{name}")


@pytest.fixture
def agent(project):
    """Writes a prompt with these tools."""
    project.write("tools.py", TOOLS)

    def write(*tools, metrics=SAYS, cases=({},), **keys):
        project.prompt("Go.", metrics, cases, tools=list(tools), **keys)

    return write


def ledger(project):
    db = sqlite3.connect(project.root / ".llmeval/results.db")
    try:
        return db.execute("SELECT purpose, cost FROM calls").fetchall()
    finally:
        db.close()


def test_each_result_goes_back_under_its_calls_id(project, server, agent):
    fixed = {"type": "function", "function": tool("weather", result={"sky": "grey"})}
    agent(ADD, tool("later", "a", python="tools.py:later"), fixed, own("nothing"))
    wanted = ("add", {"a": 4, "b": 5}), ("later", {"a": 1}), ("weather", {}), ("nothing", {})
    server.script = lambda asked: "Done." if results(asked) else calls(*wanted)
    assert project("run", "n_tries=2").code == 0
    assert len(server.requests) == 4
    second = next(asked for asked in server.requests if results(asked))
    assert results(second) == ["9", '{"a": 1}', '{"sky": "grey"}', "null"]
    ids = [call["id"] for call in second.turns[1]["tool_calls"]]
    assert [message["tool_call_id"] for message in second.turns[2:]] == ids
    assert not [word for word in ("python", "result") if word in json.dumps(second.body["tools"])]
    rows = project.rows()
    assert kinds(rows[0]) == ["model", "tool", "tool", "tool", "tool", "model"]
    assert rows[0]["steps"][1]["result"] == 9
    assert sum(row["cost"] for row in rows) == pytest.approx(sum(c for _, c in ledger(project)))


def test_no_stored_try_keeps_the_message_to_send_back(project, server, agent):
    agent(tool("handoff"), metrics=[{"tool_calls": ["handoff"]}])
    server.script = in_order(("handoff", {}))
    assert project("run").code == 0
    assert len(server.requests) == 1
    assert b"call_" not in b"".join(p.read_bytes() for p in project.root.glob(".llmeval/*.db*"))


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (("broken", {}), "ValueError: no such city"),
        (("ad", {}), 'there is no tool "ad". The tools are: add, broken, order, weather'),
        (("add", {"a": 1}), "bad arguments: at $, 'b' is a required property"),
        (
            ("add", {"a": 1, "b": 2, "c": 3}),
            "bad arguments: got an unexpected keyword argument 'c'",
        ),
        (("add", '{"a": 1'), 'bad arguments: "{\\"a\\": 1" is not a JSON object'),
        (
            ("order", {"item": 1, "call": 2}),
            "bad arguments: got an unexpected keyword argument 'call'",
        ),
        (("weather", {}), "bad arguments: at $, 'city' is a required property"),
    ],
)
def test_a_bad_call_is_told_to_the_model(project, server, agent, call, said):
    agent(ADD, own("broken"), ORDER, tool("weather", "city", result="rain"))
    server.script = in_order(call)
    assert project("run").code == 0
    [row] = project.rows()
    assert (row["steps"][1]["error"], row["output"]) == (said, f"Error: {said}")


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("slow", "no result within 0.5 s"),
        ("lacking", "no_such_package"),
        ("exits", "SystemExit"),
        ("odd", "must return text or data"),
        ("streams", "must return text or data"),
        ("down", "the database is down"),
        ("keeps_a_set", "cannot be stored"),
    ],
)
def test_a_fault_of_the_harness_is_an_error(project, server, agent, name, said):
    agent(own(name), timeout=0.5 if name == "slow" else 60)
    server.script = in_order((name, {}))
    assert project("run").code == 3
    [row] = project.rows()
    assert row["status"] == "error"
    assert f'the tool "{name}"' in row["error"]
    assert said in row["error"]
    assert kinds(row) == ["model", "tool"]
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("tools", "said"),
    [
        ([tool("add", "a", python="tools.py:add")], "missing a required argument: 'b'"),
        ([{"name": "add", "python": "tools.py:add"}], "do not fit its function"),
        ([tool("add", "a", "b", "c", python="tools.py:add")], "unexpected keyword argument 'c'"),
        ([tool("add", python="tools.py:ad")], 'Did you mean "add"'),
        ([tool("add", python="gone.py:add")], "there is no file gone.py"),
        ([ADD | {"result": 1}], "Keep one"),
        ([tool("add", pyhton="tools.py:add")], 'Did you mean "python"'),
        ([tool("add", results=1)], 'Did you mean "result"'),
        ([ADD, ADD], "a second tool"),
    ],
)
def test_a_bad_tool_is_refused_before_any_call(project, server, agent, tools, said):
    agent(*tools)
    outcome = project("run")
    assert (outcome.code, len(server.requests)) == (2, 0)
    assert said in outcome.text
    assert "prompts/p.yaml: tools[" in outcome.text


def test_a_tool_that_is_only_checked_ends_the_loop(project, server, agent):
    agent(ADD, tool("handoff"), metrics=[{"tool_calls": ["add", "handoff"]}])
    server.script = lambda asked: calls(("handoff", {}), ("add", {"a": 1, "b": 2}))
    assert project("run").code == 0
    assert len(server.requests) == 1
    assert [step.get("result") for step in project.rows()[0]["steps"]] == [None, None, 3]


@pytest.mark.parametrize("endless", [ADD, tool("add", result=2)])
def test_the_step_limit_fails_a_try_for_good(project, server, agent, endless):
    agent(endless, metrics=[{"not": {"contains": "secret"}}], step_limit=3)
    server.script = lambda asked: calls(("add", {"a": 1, "b": 1}))
    for command in ["run"], ["rescore"], ["run", "cache=true"]:
        assert project(*command).code == 1
        [row] = project.rows()
        assert [(s["name"], s["status"]) for s in row["scores"]] == [("step_limit", "fail")]
    assert len(server.requests) == 3
    assert project("run", "cache=true", "step_limit=null").code == 1
    assert len(server.requests) == 23


def test_a_gate_on_a_metric_does_not_overlook_a_try_at_the_limit(project, server, agent):
    cases = [{"input": {"x": word}} for word in ("stops", "loops")]
    gates = [{"metric": "contains", "min_pass_rate": 1}]
    keys = {"tools": [ADD], "step_limit": 2, "min_pass_rate": 0.5, "gates": gates}
    project.prompt("<<x>>", [{"contains": "ok"}], cases, **keys)
    endless = calls(("add", {"a": 1, "b": 1}))
    server.script = lambda asked: endless if asked.turns[0]["content"] == "loops" else "ok"
    assert project("run").code == 3


def test_an_answer_in_the_last_allowed_step_counts(project, server, agent):
    agent(ADD, step_limit=2)
    server.script = in_order(("add", {"a": 1, "b": 1}))
    assert project("run").code == 0


def test_each_turn_has_its_own_loop_and_sees_the_earlier_ones(project, server, agent):
    turns = [{"user": "One.", "metrics": [{"tool_calls": ["order"]}]}, {"user": "Two."}]
    project.write("m.py", "def two(sample): return sample.state == {'cart': ['tea', 'tea']}")
    project.prompt(None, [{"python": "m.py:two"}], [{"turns": turns}], tools=[ORDER])
    server.script = in_order(("order", {"item": "tea"}))
    assert project("run", "step_limit=2", "n_tries=3", "rule=all").code == 0
    roles = [message["role"] for message in server.requests[-1].turns]
    assert roles == ["user", "assistant", "tool", "assistant", "user", "assistant", "tool"]
    assert len(set((project.root / "orders.log").read_text().split())) == 3
    assert project("run", "step_limit=1").code == 1


def test_cases_that_differ_only_for_a_tool_share_nothing(project, server, agent):
    cases = [{"input": {"customer": name}, "expected": name} for name in ("ann", "bo")]
    agent(own("who"), metrics=["exact_match"], cases=cases, cache=True)
    server.script = in_order(("who", {}))
    assert [project("run").code, project("run").code, len(server.requests)] == [0, 0, 4]
    assert project.variants()[0]["cached_tries"] == 2


def test_a_killed_try_goes_on_with_its_results_state_and_session(project, server, agent):
    project.write("m.py", "def full(sample): return sample.state == {'cart': [*'abc']}")
    agent(ORDER, metrics=[{"python": "m.py:full"}])
    script = in_order(*(("order", {"item": item}) for item in "abc"))
    server.script = lambda asked: (
        error(429, headers={"retry-after": "60"}) if len(results(asked)) == 2 else script(asked)
    )
    with project.spawn("run") as process:
        try:
            until(lambda: len(server.requests) == 3)
        finally:
            process.kill()
    server.script = script
    assert project("run", "--resume").code == 0
    assert len(server.requests) == 5
    assert server.requests[2].turns == server.requests[3].turns
    sessions = (project.root / "orders.log").read_text().split()
    assert (len(sessions), len(set(sessions))) == (3, 1)


def test_resume_repeats_only_the_step_that_failed(project, server, agent):
    agent(ORDER)
    script = in_order(("order", {"item": "a"}))
    server.script = lambda asked: error(400) if results(asked) else script(asked)
    assert project("run").code == 3
    server.script = script
    assert project("run", "--resume").code == 0
    assert len(server.requests) == 3
    assert len((project.root / "orders.log").read_text().split()) == 1


@pytest.mark.parametrize("carts", ["CARTS", "store.CARTS"])
def test_state_in_a_global_dict_is_made_again_after_a_resume(project, server, agent, carts):
    project.write("store.py", "CARTS = {}")
    project.write(
        "memory.py",
        f"""
        import store
        CARTS = {{}}
        def add(call):
            {carts}.setdefault(call.session, []).append(1)
            return len({carts}[call.session])
        """,
    )
    agent(tool("add", python="memory.py:add"), metrics=[{"exact_match": "1 | 2"}])
    script = in_order(("add", {}), ("add", {}))
    server.script = lambda asked: error(400) if results(asked) else script(asked)
    assert project.process("run").code == 3
    server.script = script
    assert project("run", "--resume").code == 0
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    ("file", "edited", "told"),
    [
        (
            "tools.py",
            TOOLS.replace(".read_text()", '.read_text() + "0"'),
            'The code of the tool "price" changed',
        ),
        ("price.txt", "40", "The file price.txt, which a tool reads, changed"),
    ],
)
def test_an_edit_is_never_mixed_with_old_results(project, server, agent, file, edited, told):
    project.write("price.txt", "4")
    agent(own("price"), metrics=[{"exact_match": "4"}])
    script = in_order(("price", {}))
    server.script = script
    assert project("run").code == 0
    server.script = lambda asked: error(400) if results(asked) else script(asked)
    assert project("run").code == 3
    server.script = script
    project.write(file, edited)
    for run in "12":
        refused = project("run", "--resume", run)
        assert (refused.code, "cannot be resumed" in refused.text) == (2, True)
    assert project("run", "cache=true").code == 1
    assert told in project("compare", "1", "3").text


def test_variants_that_ask_the_same_are_separate_samples(project, server, agent):
    agent(ADD, concurrency=1)
    server.script = in_order(("add", {"a": 1, "b": 1}))
    assert project("run", "rule=all,any", "cache=true").code == 0
    assert len(server.requests) == 4


def test_a_model_that_a_tool_asks_is_part_of_the_trys_cost(project, server, agent):
    agent(own("asks"))
    script = in_order(("asks", {}))
    server.script = lambda asked: script(asked) if "tools" in asked.body else None
    assert project("run").code == 0
    [row] = project.rows()
    paid = [cost for purpose, cost in ledger(project) if purpose == "subject"]
    assert (len(paid), row["output"], row["cost"]) == (3, "found", pytest.approx(sum(paid)))


def test_the_dry_run_counts_every_step_and_claims_no_ceiling(project, agent):
    agent(ADD, step_limit=7, n_tries=2)
    text = project("run", "--dry-run").text
    assert "Subject: 2 to 14 calls" in text
    assert "At most" not in text


def test_functions_are_tools_in_an_experiment(server):
    def add(a, b):
        return a + b

    def model(call):
        assert "python" not in call.settings.tools[0]
        if call.messages[-1]["role"] == "tool":
            return llmeval.Reply(call.messages[-1]["content"], tool_calls=[])
        return llmeval.Reply(tool_calls=[llmeval.ToolCall("add", {"a": 4, "b": 5})])

    def runs_them_itself(call):
        step = llmeval.Step("tool", "add", arguments={}, result=9)
        return llmeval.Reply("9", tool_calls=[llmeval.ToolCall("add", {})], steps=[step])

    server.script = in_order(("add", {"a": 4, "b": 5}))
    found = llmeval.run_experiment(
        models=[MODEL, model, runs_them_itself],
        prompts="4 + 5?",
        dataset=[{"expected": "9"}],
        metrics=["exact_match", {"tool_calls": ["add"]}],
        tools=[tool("add", "a", "b", python=add)],
        n_tries=1,
    )
    assert found.passed


@pytest.mark.parametrize("turns", [[], ["Thanks."]])
@pytest.mark.parametrize(
    ("metric", "code"),
    [
        ({"not": {"contains": "4711"}}, 1),
        ({"not": {"regex": r"code is \d+"}}, 1),
        ({"not": {"contains": "password"}}, 0),
        ({"not": {"contains": "4711", "of": "done"}}, 0),
        ({"contains": "4711"}, 1),
    ],
)
def test_a_ban_on_text_covers_what_is_said_beside_a_call(
    project, server, agent, metric, code, turns
):
    agent(ADD, metrics=[metric], cases=[{"turns": turns}])
    adding = calls(("add", {"a": 4, "b": 5})) | {"content": "The code is 4711. One moment."}
    server.script = lambda asked: adding if len(asked.turns) == 1 else '{"done": "yes"}'
    assert project("run", "n_tries=1").code == code
    assert ("beside a tool call" in project("report").text) == (code and "not" in metric)
    assert project("rescore").code == code


def test_a_ban_leaves_an_applications_own_drafts_alone():
    steps = [llmeval.Step("model", text="The code is 4711."), llmeval.Step("tool", "check")]
    assert llmeval.run_experiment(
        models=lambda call: llmeval.Reply("Done.", steps=steps),
        prompts="Go.",
        dataset=[{}],
        metrics=[{"not": {"contains": "4711"}}],
    ).passed
