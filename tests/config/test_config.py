"""Composition, sweeps, precedence, and what bad configuration is told."""

import os

import pytest
from hydra import compose, initialize_config_dir
from hypothesis import example, given
from hypothesis import strategies as st

import llmeval
from llmeval.config import overrides
from tests.helpers.project import KEY
from tests.helpers.standin import error


def sent(server, *keys):
    found = [tuple(asked.body.get(key) for key in keys) for asked in server.requests]
    server.requests.clear()
    return sorted(found if len(keys) > 1 else [value for (value,) in found], key=str)


def test_a_sweep_is_the_product_of_its_overrides(project, server):
    project.prompt()
    ran = project("run", "model=openai/a,openai:b", "temperature=0,0.7", "n_tries=2")
    assert "4 variants x 1 case x 2 tries = 8 tries" in ran.err
    assert sent(server, "model", "temperature") == [("a", 0), ("a", 0.7), ("b", 0), ("b", 0.7)]


@pytest.mark.parametrize(
    ("override", "values"),
    [
        ("temperature=range(0,0.4,0.1)", [0.0, 0.1, 0.2, 0.3]),
        ("temperature=choice(1,0.5)", [0.5, 1]),
        ("temperature=0.70, 1", [0.7, 1]),
        ("temperature=1,1", [1]),
        ("temperature=0,null", [0, None]),
        ("+temperature=1", [1]),
        ("++prompts.temperature=1", [1]),
        ("max_tokens=range(1,4)", [1, 2, 3]),
        ("stop=[END,'a,b']", [["END", "a,b"]]),
        ("stop=END", [["END"]]),
    ],
)
def test_override_forms(project, server, override, values):
    project.prompt()
    assert project("run", override).code == 0
    assert sent(server, override.split("=")[0].strip("+").removeprefix("prompts.")) == values


def test_wording_can_be_swept_without_hydras_quotes(project, server):
    project.prompt("<<tone>> SAY <<x>>")
    assert project("run", r"vars.tone=très poli (svp),it's #1 = best\, really,007").code == 0
    assert sorted(asked.prompt.removesuffix(" SAY hi") for asked in server.requests) == [
        "007",
        "it's #1 = best, really",
        "très poli (svp)",
    ]


@given(st.recursive(st.text() | st.integers() | st.booleans() | st.none(), st.lists, max_leaves=5))
@example(["NAN", "inf", "Inf", "infinity", "Null", "TRUE", "e5", {"word": "nan"}])
def test_a_stored_override_reads_back(value):
    text = str(overrides.Override("vars.x", value))
    assert [found.value for found in overrides.read(text, "", list)] == [value]


def test_each_layer_outranks_those_below_it(project, server):
    names = ["max_tokens", "top_k", "seed", "presence_penalty", "frequency_penalty"]
    sweep = {"sweeper": {"params": {"max_tokens": 4, "prompts.top_k": 4}}}
    project.settings(**dict.fromkeys(names, 1), hydra=sweep)
    project.prompt(**dict.fromkeys(names[:4], 2))
    project.write("params/set.yaml", dict.fromkeys(names[:3], 3))
    assert project("run", "prompts.max_tokens=5", "params=set").code == 0
    assert sent(server, *names) == [(5, 4, 3, 2, 1)]


def test_a_params_set_can_be_named_anywhere(project, server):
    project.write("params/precise.yaml", {"temperature": 0})
    project.write("params/creative.yaml", {"temperature": 1})
    project.settings(params="precise")
    project.prompt(name="a")
    project.prompt(name="b", params="creative")
    for arguments, values in [
        ([], [0, 1]),
        (["params=creative"], [1, 1]),
        (["prompts=a", "params=glob(*)"], [0, 1]),
        (["params=null"], [None, None]),
    ]:
        assert project("run", *arguments).code == 0
        assert sent(server, "temperature") == values


def test_the_command_line_replaces_a_configured_sweep(project, server):
    params = {
        "prompts": "glob(*)",
        "prompts.model": 'choice("openai/a", "openai/b")',
        "seed": [1, 2],
    }
    project.settings(hydra={"mode": "MULTIRUN", "sweeper": {"params": params}})
    project.prompt(name="one")
    project.prompt(name="two")
    project("run")
    assert len(sent(server, "model")) == 8
    project("run", "prompts=two", "model=openai/c")
    assert sent(server, "model", "seed") == [("c", 1), ("c", 2)]


def test_a_prompt_saved_as_yml_is_not_passed_over(project):
    project.prompt()
    project.write("prompts/other.yml", (project.root / "prompts/p.yaml").read_text())
    assert "2 variants" in project("run").err


def test_own_groups_and_interpolation(project, server, monkeypatch):
    monkeypatch.setenv("LIMIT", "7")
    project.settings(
        defaults=[
            {"prompts": "???"},
            {"vendor": "small"},
            {"override hydra/launcher": "x"},
            "_self_",
        ],
        model="openai/${vendor.name}",
        base=0.5,
        temperature="${base}",
        top_p="${temperature}",
        max_tokens="${oc.env:LIMIT}",
    )
    project.write("vendor/small.yaml", {"name": "mini"})
    project.write("vendor/large.yaml", {"name": "maxi"})
    project.write("night/on.yaml", "# a comment\n# @package _global_\nseed: 9\n")
    project.prompt()
    keys = "model", "temperature", "top_p", "max_tokens", "seed"
    assert project("run", "vendor=small,large", "base=0.25").code == 0
    assert sent(server, *keys) == [("maxi", 0.25, 0.25, 7, None), ("mini", 0.25, 0.25, 7, None)]
    assert project("run", "vendor.name=x", "temperature=1", "night=on").code == 0
    assert sent(server, *keys) == [("x", 1, 1, 7, 9)]


def test_it_works_inside_a_hydra_application(project):
    project.prompt()
    project.write("app/main.yaml", {"answer": 42})
    with initialize_config_dir(str(project.root / "app"), version_base=None):
        assert llmeval.run().passed
        assert compose("main").answer == 42


def test_messages_keep_their_roles_and_may_come_from_files(project, server):
    project.write("prompts/system.md", b"\xef\xbb\xbfBe <<x>>.\r\nPlease.\r\n \r\n\r\n")
    messages = [
        {"role": "System", "file": "prompts/system.md"},
        {"role": "human", "content": "1"},
        {"role": "ai", "content": 2},
    ]
    project.prompt(messages=messages)
    assert project("run").code == 0
    assert server.requests[0].body == {
        "model": "gpt-4o-mini",
        "messages": [
            {"role": "system", "content": "Be hi.\nPlease."},
            {"role": "user", "content": "1"},
            {"role": "assistant", "content": "2"},
            {"role": "user", "content": "SAY hi"},
        ],
    }


def test_a_dataset_adds_to_the_references_unless_it_comes_from_the_command_line(project):
    project.write("a.jsonl", [{"x": "a", "expected": "a"}])
    project.write("b.csv", "X;Expected\nb;b\n")
    project.prompt(tests={"dataset": "a.jsonl"})
    project("run")
    assert [row["output"] for row in project.rows()] == ["hi", "a"]
    assert project("run", "dataset=b.csv,a.jsonl").code == 0
    assert [row["output"] for row in project.rows()] == ["b", "a"]


def test_choosing_cases(project):
    cases = [
        {"name": n, "input": {"x": n}, "expected": "a", "tags": [t]} for n, t in ("ax", "by", "cy")
    ]
    project.prompt(cases=cases)
    project.prompt(name="other")

    def ran(*arguments):
        project("run", *arguments)
        return [row["case"] for row in project.rows()]

    assert ran("cases=[a,c]") == ["a", "c"]
    assert ran("tags=y") == ["b", "c"]
    assert len(ran("prompts=p", "sample=2")) == 2
    assert ran() == ["1", "a", "b", "c"]
    assert ran("--failed") == ["b", "c"]
    project("run", "cases=a")
    assert "each passed in run 6" in project("run", "--failed").err


@pytest.mark.parametrize(
    ("prompt", "arguments", "message"),
    [
        (
            {"cases": [{"input": {"x": 1}, "expceted": 1}]},
            [],
            'prompts/p.yaml: tests.references[0] has an unknown key "expceted". '
            'Did you mean "expected"?',
        ),
        ({"temprature": 0}, [], 'prompts/p.yaml: has an unknown key "temprature". Did you mean'),
        ({"tests": {"metircs": []}}, [], 'tests has an unknown key "metircs"'),
        ({"metrics": []}, [], "references[0] has no metric"),
        ({"metrics": ["exact_macth"]}, [], 'Did you mean "exact_match"?'),
        ({"metrics": [{"exact_match": {"trimm": True}}]}, [], 'Did you mean "trim"?'),
        ({"metrics": [{"contains": "a", "regex": "b"}]}, [], "is both contains and regex"),
        ({"metrics": [{"regex": "("}]}, [], "is not a pattern"),
        ({"metrics": [{"code": "result = ("}]}, [], "metrics[0].code, line 1"),
        ({"metrics": [{"python": "none.py:f"}]}, [], "there is no file none.py"),
        ({"cases": [{"input": {"x": 1}}]}, [], 'references[0] has no "expected"'),
        ({"cases": []}, [], "has no cases"),
        ({"text": "<<a>> <<b>> <<x>>"}, [], "lacks <<a>>, <<b>>"),
        ({"text": "<<x:xml>>"}, [], '"xml" is not a format'),
        ({"text": "Say {x}"}, [], "Write <<x>>"),
        ({"text": "Say {{ x }}"}, [], "Write <<x>>"),
        ({"text": "Say << x >>"}, [], "Write <<x>>"),
        ({"text": None}, [], "has nothing to ask"),
        ({"cases": [{"input": {"x": [1]}, "expected": 1}]}, [], "Write <<x:json>>"),
        (
            {"n_tries": 0},
            [],
            "prompts/p.yaml: n_tries is 0, but must be a whole number (at least 1",
        ),
        ({"rule": "most"}, [], 'prompts/p.yaml: rule is "most"'),
        ({"max_tokens": "${nowhere}"}, [], "prompts/p.yaml: max_tokens cannot be interpolated"),
        ({"stop": "${"}, [], "cannot be interpolated"),
        ({"defaults": ["tests/none"]}, [], 'There is no file "prompts/tests/none.yaml"'),
        ({"extra": {"drop_params": True}}, [], '"extra" may not hold "drop_params"'),
        ({}, ["temperature=hot"], 'command line: temperature is "hot", but must be a number'),
        ({}, ["temperature=nan"], "must be a number"),
        ({}, ["tempreature=0"], 'Did you mean "temperature"?'),
        ({}, ["a.b=0"], 'there is no key "a.b"'),
        ({}, ["vars.tnoe=a,b"], "no prompt or metric uses"),
        ({}, ["math"], "is no option or override"),
        ({}, ["model=a,", "b"], "has an empty value"),
        ({}, ["stop=[a"], "cannot be read"),
        ({}, ["prompts=q"], 'There is no file "prompts/q.yaml"'),
        ({}, ["params=precise"], 'There is no file "params/precise.yaml"'),
        ({}, ["prompts=glob(z*)"], "matches nothing"),
        ({}, ["seed=range(0,1000000000)"], "the limit is 10,000"),
        ({}, ["seed=range(0,200)", "top_k=range(0,200)"], "40,000 variants"),
        ({}, ["seed=range(3,3)"], "is empty"),
        ({}, ["cases=nobody"], "no case is named"),
        ({}, ["dataset=none.csv"], "none.csv"),
        ({}, ["api_base=localhost:8000"], "must be a URL"),
        ({}, ["model=gpt-4o-mni"], 'Did you mean "gpt-4o-mini"?'),
        ({}, ["model=local/none.gguf"], "none.gguf"),
        ({}, ["model=recorded"], 'has no "output"'),
        ({}, ["model=openai/a,openai/o3", "temperature=0"], "o3 cannot take these parameters"),
        ({}, ["model=claude-haiku-4-5", "seed=1"], "seed"),
        ({}, ["model=gemini-3.5-flash-lite", "presence_penalty=1"], 'has no "presence_penalty"'),
        ({}, ["--resume"], "no runs"),
        ({}, ["--model", "x"], 'Write "key=value" without dashes'),
        ({}, ["hydra.sweeper.params.seed=1,2"], "plays no part"),
        ({}, ["budget=0,5"], "covers the whole run"),
        ({}, ["model=app.py:answer"], 'Did you mean "python/app.py:answer"?'),
        ({}, ["dataset=~nobody-here/a.csv"], "cannot be read"),
        ({}, ["prompts=" + "x" * 300], "There is no file"),
        ({}, ["model=claude-haiku-4-5", "reasoning_effort=high", "max_tokens=99"], "above"),
        ({"model": "openai/a, openai/b"}, [], "To sweep them"),
        ({"references": []}, [], "It belongs under tests"),
        ({"metrics": ["max_length:9"]}, [], 'needs a space after "max_length:"'),
        ({"metrics": [{"not": {"regex": "\bNext"}}]}, [], "in single quotes"),
        ({"metrics": [{"not": ["a"], "x": 1}]}, [], "is not a metric"),
        ({"text": "{ticket}", "cases": [{"input": {"Ticket": 1}}]}, [], "Write <<Ticket>>"),
        (
            {"text": "Answer <x>", "cases": [{"input": {"x": n}, "expected": 1} for n in (1, 2)]},
            [],
            "every case would ask the same",
        ),
    ],
)
def test_bad_config_gets_one_message_before_any_call(project, server, prompt, arguments, message):
    project.prompt(**prompt)
    ran = project("run", *arguments)
    assert message in ran.err
    assert (ran.code, ran.out, ran.err.count("\n"), len(server.requests)) == (2, "", 1, 0)


def test_one_files_metrics_do_not_silently_replace_anothers(project):
    project.write("prompts/tests/shared.yaml", {"metrics": [{"contains": "absent"}]})
    project.prompt(defaults=["tests/shared"])
    assert "would replace those in prompts/tests/shared.yaml" in project("run").err


def test_from_a_subfolder(project, monkeypatch):
    project.prompt()
    monkeypatch.chdir("prompts")
    assert (project("run").code, project("report").code) == (0, 0)
    assert (project.root / ".llmeval").is_dir()


def test_outside_a_project(project):
    (project.root / "llmeval.yaml").unlink()
    assert "llmeval init" in project("run").err


@pytest.mark.parametrize(
    "model", ["openai/gpt-4o-mini", "anthropic/claude-haiku-4-5", "gemini/gemini-2.5-flash"]
)
def test_a_missing_key_is_found_before_any_call(project, server, model):
    variable = model.split("/")[0].upper() + "_API_KEY"
    del os.environ[variable]
    project.prompt()
    ran = project(
        "run",
        f"model=hosted_vllm/other,{model}",
        f"api_base={server.url}" if "openai" not in model else "seed=null",
    )
    assert (ran.code, len(server.requests)) == (2, 0)
    assert project("run", f"model={model}", "--dry-run").code == 0
    assert f"Set {variable}" in project("run", f"model={model}").err
    project.write(".env", f'\ufeffexport {variable}="{KEY}\n"\r\n')
    assert project("run", f"model={model}").code == 0
    assert KEY in str(server.requests[0].headers.values()).replace("Bearer ", "").split("'")


SECRET = "sk-live-9f8e7d6c5b4a"


@pytest.mark.parametrize(
    ("settings", "arguments"),
    [
        ({"api_key": SECRET}, []),
        ({}, [f"api_key={SECRET},{SECRET}2"]),
        ({"api_key": "${oc.env:MINE}"}, ["model=anthropic/claude-haiku-4-5"]),
        ({}, [f"extra.extra_headers.Authorization=Bearer {SECRET}"]),
        ({}, [f"extra={{extra_headers:{{api-key:{SECRET}}}}}"]),
        ({}, [f"api_base=http://me:{SECRET}@SERVER/v1"]),
        ({}, [f"api_key={SECRET}", "temperature=hot"]),
        ({}, [f"api_base=http://{SECRET}@SERVER/v1"]),
        ({}, [f"api_base=http://SERVER/v1?api-key={SECRET}"]),
        ({"extra": {"extra_headers": {"Helicone-Auth": f"Bearer {SECRET}"}}}, []),
        ({"extra": {"metadata": {"credentials": {"private": SECRET}}}}, []),
        ({"judge_model": {"model": "openai/a", "api_key": SECRET}}, []),
    ],
)
def test_a_key_reaches_no_file_report_or_message(project, server, monkeypatch, settings, arguments):
    monkeypatch.setenv("MINE", SECRET)
    project.settings(**settings)
    project.prompt(cases=[{"input": {"x": x}, "expected": "hi"} for x in ("echo", "fail")])
    server.script = lambda a: (
        f"I saw {SECRET}" if "echo" in a.prompt else error(400, f"bad {SECRET}")
    )
    arguments = [text.replace("SERVER", f"127.0.0.1:{server.port}") for text in arguments]
    commands = [["run", *arguments], ["run", "--dry-run", *arguments], ["export"], ["runs"]]
    commands += [["report", "--format", name] for name in ("json", "html", "md", "junit")]
    outcomes = [project(*command) for command in commands]
    assert outcomes[0].code == (2 if "temperature=hot" in arguments else 1)
    assert not any(SECRET in outcome.text for outcome in outcomes)
    assert not any(SECRET.encode() in file.read_bytes() for file in project.root.glob(".llmeval/*"))


def test_a_setting_that_is_merely_named_key_is_no_secret(project):
    project.prompt()
    project("run", "extra.prompt_cache_key=first-1234,second-1234")
    assert project.variants()[0]["label"] == "p extra.prompt_cache_key=first-1234"


def test_a_placeholder_key_does_not_garble_replies(project):
    project.prompt(cases=[{"input": {"x": "anything"}, "expected": "anything"}])
    assert project("run", "api_key=any-old-key").code == 0
    assert project.rows()[0]["output"] == "anything"
