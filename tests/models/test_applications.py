"""Subjects beyond one prompt: functions, conversations, tools, images, logs and 0.4 projects."""

import base64
import json

import pytest

from tests.helpers.standin import error

APP = """
import llmeval

def answer(call):
    if call.input["x"] == "boom":
        return lookup(call)
    return f"{call.input['x']} {call.settings.temperature} {call.number}"

def lookup(call):
    return {}[call.input["x"]]

async def structured(call):
    return {"asked": call.prompt, "k": call.settings.extra["k"]}

def metered(call):
    return llmeval.Reply("hi", usage=llmeval.Usage(10, 2))

def providers(name):
    return metered if name.startswith("house/") else None
"""


def test_a_function_gets_the_case_and_the_swept_settings(project):
    project.write("app.py", APP)
    project.prompt(None, [{"regex": "^a "}], [{"input": {"x": x}} for x in ("a", "boom")])
    assert project("run", "model=python/app.py:answer", "temperature=0,1", "n_tries=2").code == 3
    rows = project.rows()
    assert [row["output"] for row in rows if row["output"]] == ["a 0 1", "a 0 2", "a 1 1", "a 1 2"]
    assert rows[2]["error"] == """KeyError: 'boom' (app.py, line 10: return {}[call.input["x"]])"""


def test_an_async_function_may_return_data(project):
    project.write("app.py", APP)
    project.prompt(
        metrics=["json"], cases=[{"input": {"x": 1}, "expected": {"asked": "SAY 1", "k": 3}}]
    )
    assert project("run", "model=python/app.py:structured", "extra.k=3").code == 0


def test_a_provider_resolves_names_and_usage_is_priced(project):
    project.write("app.py", APP)
    project.settings(
        providers="app.py:providers", prices={"house/big": {"input": 1e6, "output": 0}}
    )
    project.prompt()
    assert project("run", "model=house/big,openai/gpt-4o-mini").code == 0
    assert project.variants()[0]["cost"] == 10


def test_a_changed_application_is_never_answered_from_the_store(project):
    project.settings(model="python/app.py:answer", cache=True)
    project.write("app.py", "import wording\ndef answer(call): return wording.WORD")
    project.write("wording.py", "WORD = 'hi'")
    project.prompt()
    assert project.process("run").code == 0
    project.write("wording.py", "WORD = 'broken'")
    assert project.process("run", "--resume").code == 2
    assert project.process("run").code == 1


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("def answer(call): yield from 'hi'", 0),
        ("async def answer(call):\n  yield 'h'\n  yield 'i'", 0),
        ("def answer(call): return object()", 3),
        ("class App:\n  def __call__(self, call): return 'hi'\nanswer = App()", 0),
    ],
)
def test_what_an_application_may_be_and_return(project, source, code):
    project.write("app.py", source)
    project.prompt()
    assert project("run", "model=python/app.py:answer").code == code
    project.write("app.py", source + "\n# edited")
    assert project("run", "--resume").code == (2 if code == 0 else 3)


def test_an_applications_own_calls_are_samples_within_the_budget(project, server):
    project.write("app.py", "import llmeval\ndef answer(call): return llmeval.ask('Q').text")
    said = iter(["hi"] + ["no"] * 11)
    server.script = lambda asked: next(said)
    prices = {"python/app.py:answer": {"input": 0, "output": 1e6}}
    project.settings(judge_model={"model": "gpt-4o", "max_tokens": 9}, prices=prices, max_tokens=1)
    project.prompt(model="python/app.py:answer", n_tries=12, cache=True, timeout=20)
    project("run", "budget=10")
    assert (len(server.requests) >= 9, project.variants()[0]["tries"]["pass"]) == (True, 1)


def roles(asked):
    return [(message["role"], message["content"]) for message in asked.body["messages"]]


def test_history_goes_before_the_question(project, server):
    history = [{"role": "user", "content": "<<x>>"}, {"role": "ai", "content": "Yes?"}]
    case = {"input": {"x": "hi"}, "expected": "hi", "history": history}
    project.prompt(messages=[{"role": "system", "content": "S"}], cases=[case])
    assert project("run").code == 0
    assert roles(server.requests[0]) == [
        ("system", "S"),
        ("user", "<<x>>"),
        ("assistant", "Yes?"),
        ("user", "SAY hi"),
    ]


def scripted_case(first):
    turns = [
        {"user": "SAY one", "expected": first, "metrics": ["exact_match"]},
        "SAY two",
        "SAY end",
    ]
    return {"turns": turns, "expected": "end"}


def test_each_reply_feeds_the_next_turn_and_can_be_checked(project, server):
    system = [{"role": "system", "content": "S"}]
    project.prompt(None, messages=system, cases=[scripted_case("one")])
    assert project("run").code == 0
    assert [text for _, text in roles(server.requests[-1])] == [
        *("S", "SAY one", "one", "SAY two", "two", "SAY end")
    ]
    assert project.rows()[0]["usage"]["input_tokens"] == server.stats["input_tokens"]
    project.prompt(None, messages=system, cases=[scripted_case("other")])
    assert (project("rescore").code, len(server.requests)) == (1, 3)
    assert project.rows()[0]["scores"][0]["name"] == "turn 1: exact_match"


def test_a_broken_conversation_goes_on_where_it_was(project, server):
    project.prompt("SAY zero", cases=[scripted_case("one")])
    server.script = lambda asked: error(400) if asked.prompt == "SAY end" else None
    assert project("run", "n_tries=2").code == 3
    server.script = lambda asked: None
    assert (project("run", "--resume").code, server.stats["samples"]) == (0, 8)


WEATHER = {"name": "weather", "arguments": {"city": "Oslo", "days": 2}}


@pytest.mark.parametrize(
    ("metric", "code"),
    [
        ({"tool_calls": ["time", WEATHER]}, 0),
        ({"tool_calls": ["time", WEATHER], "ordered": True}, 1),
        ({"tool_calls": WEATHER}, 1),
        ({"tool_calls": WEATHER, "other_calls": True}, 0),
        ({"tool_calls": ["time", {"name": "weather", "arguments": {"city": "Oslo"}}]}, 1),
        (
            {
                "tool_calls": ["time", {"name": "weather", "arguments": {"days": 2}}],
                "other_arguments": True,
            },
            0,
        ),
        ({"tool_calls": ["time", "time"]}, 1),
        ({"tool_calls": []}, 1),
        ({"not": {"tool_calls": "time"}}, 1),
        ({"not": {"tool_calls": ["delete", {"name": "weather", "arguments": {"days": 2}}]}}, 1),
        ({"not": {"tool_calls": "delete"}}, 0),
    ],
)
def test_tool_calls(project, server, metric, code):
    made = [("weather", json.dumps(WEATHER["arguments"])), ("time", "")]
    calls = [{"type": "function", "function": {"name": n, "arguments": a}} for n, a in made]
    server.script = lambda asked: {
        "content": None,
        "tool_calls": calls,
        "finish_reason": "tool_calls",
    }
    tool = {"name": "weather", "description": "Costs ${price}.", "parameters": {"type": "object"}}
    project.prompt(metrics=[metric], tools=[tool, {"name": "time"}, {"name": "delete"}])
    assert project("run").code == code
    assert server.requests[0].body["tools"][0] == {"type": "function", "function": tool}


PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


def with_image(project, name):
    message = {"content": "SAY <<photo>>", "images": ["<<photo>>"]}
    project.prompt(None, messages=[message], cases=[{"input": {"photo": name}, "expected": name}])


@pytest.mark.parametrize(
    "model", ["openai/gpt-4o-mini", "anthropic/claude-haiku-4-5", "gemini/gemini-2.5-flash"]
)
def test_an_image_is_sent_when_the_prompt_asks_for_it(project, server, model):
    project.settings(model=model, cache=True)
    project.write("dot.png", PNG)
    with_image(project, "dot.png")
    assert project("run").code == 0
    assert base64.b64encode(PNG).decode() in str(server.requests[0].body)
    project.write("dot.png", PNG + b"\0")
    project("run")
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("../out.png", "outside the project"),
        ("llmeval.yaml", "is not one of"),
        ("no.png", "not exist"),
    ],
)
def test_a_case_names_only_images_in_the_project(project, name, problem):
    project.write("../out.png", PNG)
    with_image(project, name)
    assert problem in project("run").err


def test_recorded_grades_logs_once_each_without_a_call(project, server):
    project.write("log.csv", "\ufeffid,Question,Output,Expected\n0042,q,NA,NA\n7,q,no,yes\n")
    project.prompt(None, cases=[], dataset="log.csv", n_tries=5)
    assert (project("run", "model=recorded").code, len(server.requests)) == (1, 0)
    assert [(row["case"], row["status"]) for row in project.rows()] == [
        ("0042", "pass"),
        ("7", "fail"),
    ]


@pytest.fixture
def old_project(project):
    """In the format of llmeval 0.4."""
    project.write(
        "old/llmeval.yaml",
        """
        defaults: [{prompts: "???"}, _self_]
        version: 0.1.0
        n_tries: 3
        hydra:
          job: {chdir: True}
          mode: MULTIRUN
          sweeper:
            params:
              prompts: glob(*)
              prompts.model: choice("gpt-3.5-turbo", "gpt-4")
        """,
    )
    project.write(
        "old/prompts/tests/echo.yaml",
        """
        metrics_rollup: {name: most, code: result = num_passes > num_fails}
        metrics:
          - name: same
            code: |
              metric = actual.endswith(expected)
              result = metric
          - {name: never, code: metric = result = False, skip: True}
        references:
          - {input: {word: '"); raise SystemExit #'}, expected: '"); raise SystemExit #'}
          - {input: {word: a}, expected: b, skip: True}
        """,
    )
    head = "defaults: [tests/echo]\nname: echo\nmodel: gone\nvariables: [{name: word}]\n"
    return lambda body: project.write("old/prompts/echo.yaml", head + body)


def test_a_project_from_0_4(project, server, old_project):
    old_project("messages: [{role: human, content: '{{x}} SAY {word}'}]")
    assert project("run", "--path", "old").code == 0
    assert {asked.body["model"] for asked in server.requests} == {"gpt-3.5-turbo", "gpt-4"}
    assert roles(server.requests[0]) == [("user", '{x} SAY "); raise SystemExit #')]


def test_a_prompts_code_gets_values_as_data(project, server, old_project):
    old_project("code: |\n  said = {{'content': \"I say {word}\"}}\n  output = said['content']")
    assert (project("run", "--path", "old").code, len(server.requests)) == (0, 0)


def test_code_that_imports_a_missing_package_names_it(project, old_project):
    old_project("code: |\n  from absent_package.chat import Model\n  output = Model()")
    ran = project("run", "--path", "old")
    assert (ran.code, 'Install the package "absent_package"' in ran.err) == (2, True)
