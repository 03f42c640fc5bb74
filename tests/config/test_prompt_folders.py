"""Prompts in subfolders, what a run leaves out, and variables that nothing uses."""

import pytest

from llmeval.config import unused
from llmeval.config.compose import Project
from llmeval.config.sweep import load_variants


def checks(expected):
    return {
        "metrics": ["exact_match"],
        "references": [{"input": {"x": "hi"}, "expected": expected}],
    }


def verdicts(project):
    return {variant["label"]: variant["verdict"] for variant in project.variants()}


def notices(project, *overrides):
    folder = Project(project.root)
    return unused.notices(folder, load_variants(folder, overrides), overrides)


def sweep(**params):
    return {"hydra": {"sweeper": {"params": params}}}


@pytest.mark.parametrize("settings", [{}, sweep(prompts="glob(*)")])
def test_prompts_in_subfolders_run_and_stay_apart(project, settings):
    project.settings(**settings)
    project.prompt(name="refund")
    project.prompt(name="sales/eu/refund")
    project.prompt(name="support/refund", cases=checks("no")["references"])
    assert project("run").code == 1
    expected = {"refund": "pass", "sales/eu/refund": "pass", "support/refund": "fail"}
    assert verdicts(project) == expected
    assert project("rescore").code == 1
    assert project("run", "prompts=glob(sales/*)").code == 0
    assert notices(project) == []


@pytest.mark.parametrize("item", ["tests/x", {"tests": "x"}, "tests/x.yaml", "tests/x@tests"])
def test_a_nested_prompt_takes_the_nearest_tests(project, item):
    project.write("prompts/tests/x.yaml", checks("hi"))
    project.write("prompts/near/tests/x.yaml", checks("no"))
    for folder in "near", "near/deeper", "far":
        project.write(f"prompts/{folder}/p.yaml", {"defaults": [item], "prompt": "SAY <<x>>"})
    assert project("run").code == 1
    assert verdicts(project) == {"near/p": "fail", "near/deeper/p": "fail", "far/p": "pass"}
    assert notices(project) == []


def test_a_nested_prompt_finds_its_parts_and_its_text(project):
    project.write("prompts/text.txt", "SAY no")
    project.write("prompts/a/text.txt", "SAY <<x>>")
    project.write("prompts/a/base.yaml", {"file": "text.txt"})
    project.write("prompts/tests/x.yaml", checks("hi"))
    project.write("prompts/a/p.yaml", {"defaults": ["base", "../tests/x"]})
    assert (project("run").code, verdicts(project)) == (0, {"a/p": "pass"})


def test_parts_and_data_are_not_prompts_but_a_whole_included_prompt_is(project):
    project.prompt(name="v1")
    project.write("prompts/v2.yaml", {"defaults": ["v1", "cool", {"tone@_here_": "a"}, "_self_"]})
    project.write("prompts/cool.yaml", {"temperature": 0})
    for tone in "ab":
        project.write(f"prompts/tone/{tone}.yaml", {"messages": [{"content": tone}]})
    project.write("prompts/data/rows.yaml", [{"x": "hi"}])
    project.write("prompts/data/schema.yaml", {"type": "object"})
    project.write("prompts/.old/p.yaml", {"prompt": "x"})
    (project.root / "prompts/data/loop").symlink_to(project.root / "prompts")
    assert (project("run").code, verdicts(project)) == (0, {"v1": "pass", "v2": "pass"})


@pytest.mark.parametrize("text", ["prompt: [", "prompt: SAY hi", "promt: x\ntests: {}"])
def test_a_broken_nested_prompt_is_an_error_unless_others_are_chosen(project, text):
    project.prompt()
    project.write("prompts/a/b.yaml", text)
    ran = project("run")
    assert (ran.code, "prompts/a/b.yaml" in ran.text) == (2, True)
    assert project("run", "prompts=p").code == 0


@pytest.mark.parametrize(
    "name",
    ["tests/x.yaml", "a/tests/b/x.yml", "a/cases.yaml", "q.YAML", "a/q.yaml.txt", "tests/q.Yml"],
)
def test_a_file_that_is_not_run_is_named(project, name):
    project.prompt()
    project.write(f"prompts/{name}", checks("no"))
    (notice,) = notices(project)
    assert f"prompts/{name}" in notice


def test_files_that_another_prompt_uses_are_not_named(project):
    project.prompt()
    project.write("prompts/q.yaml", {"defaults": ["tests/x"], "file": "q.yaml.txt"})
    project.write("prompts/q.yaml.txt", "SAY <<x>>")
    project.write("prompts/tests/x.yaml", {"defaults": ["y"], "dataset": "prompts/tests/rows.yaml"})
    project.write("prompts/tests/y.yaml", checks("hi"))
    project.write("prompts/tests/rows.yaml", [{"x": "hi"}])
    assert notices(project, "prompts=p") == []


@pytest.mark.parametrize(
    "settings",
    [sweep(prompts="p"), sweep(prompts="glob(*,exclude=a/*)"), {"defaults": [{"prompts": "p"}]}],
)
def test_prompts_that_the_project_leaves_out_are_named(project, settings):
    project.settings(**settings)
    project.prompt()
    project.prompt(name="a/q")
    (notice,) = notices(project)
    assert "other prompts: a/q." in notice
    assert notices(project, "prompts=p") == []


def test_the_yml_ending_works_from_a_subfolder(project, monkeypatch):
    project.prompt()
    (project.root / "llmeval.yaml").rename(project.root / "llmeval.yml")
    monkeypatch.chdir(project.root / "prompts")
    assert project("run").code == 0


CODE = """
def plain(sample): return True
def looks_up(sample): return sample.input["tone"] != ""
def app(call): return open("prompt.txt").read().format(**call.input)
"""
JUDGED = {"judge_model": "openai/judge"}
USES_OF_TONE = {
    "message": {"text": "<<tone>> SAY <<x>>"},
    "braces": {"text": "{tone} SAY {x}", "variables": []},
    "rubric": {"metrics": [{"judge": "Is it <<tone>>?"}], **JUDGED},
    "check": {"metrics": [{"not": {"contains": "<<tone>>"}}]},
    "case": {"cases": [{"input": {"x": "a"}, "expected": "a", "metrics": [{"regex": "<<tone>>"}]}]},
    "inline": {"metrics": [{"code": "result = input['tone'] != ''"}]},
    "prompt code": {"text": None, "code": "output = tone + x"},
    "metric": {"metrics": [{"python": "own.py:looks_up"}]},
    "metric by module": {"metrics": [{"python": "own:looks_up"}]},
    "application": {"text": None, "model": "python/own.py:app"},
    "variable": {"text": "<<style>> SAY <<x>>", "vars": {"style": "Be ${vars.tone}"}},
    "sibling": {"text": "<<style>> SAY <<x>>", "vars": {"style": "Be ${.tone}"}},
    "setting": {"stop": ["${vars.tone}"]},
    "variable named like a prompt's key": {
        "text": "<<description>> SAY <<x>>",
        "vars": {"description": "Be ${vars.tone}"},
    },
    "parameter named like a prompt's key": {"extra": {"metadata": {"code": "${vars.tone}"}}},
}


@pytest.mark.parametrize("keys", USES_OF_TONE.values(), ids=USES_OF_TONE)
def test_a_variable_must_be_spelt_as_it_is_used(project, keys):
    project.settings(vars={"tone": "warm"})
    project.write("own.py", CODE)
    project.prompt(**keys)
    assert project("run", "--dry-run", "vars.tone=a,b").code == 0
    for wrong in "ton", "tones", "Tone":
        ran = project("run", "--dry-run", f"vars.{wrong}=a,b")
        assert (ran.code, 'Did you mean "tone"?' in ran.text) == (2, True)


@pytest.mark.parametrize(
    "keys",
    [
        {"text": "Mind your tone. SAY <<x>>"},
        {"text": r"\<<tone>> ${vars.tone} SAY <<x>>"},
        {"cases": [{"input": {"x": "<<tone>>", "tone": "a"}, "expected": "tone"}]},
        {"metrics": [{"code": "result = True  # tone"}]},
        {"metrics": [{"python": "plain.py:plain"}]},
        {"vars": {"idle": "${vars.tone}"}},
        {"tools": [{"name": "say", "parameters": {"title": "${vars.tone}"}}]},
    ],
)
def test_a_mere_mention_of_a_variable_is_no_use_of_it(project, keys):
    project.write("plain.py", "def plain(sample): return True")
    project.prompt(**keys)
    ran = project("run", "--dry-run", "vars.tone=a,b")
    assert (ran.code, "vars.tone is set, but" in ran.text) == (2, True)


def test_a_key_of_the_users_own_may_fill_a_variable_of_any_name(project):
    project.settings(brand="Acme", vars={"description": "Made by ${brand}"})
    project.prompt("<<description>>. SAY <<x>>")
    ran = project("run", "--dry-run")
    assert (ran.code, "Made by Acme" in ran.text) == (0, True)


def test_an_application_may_take_variables_that_it_never_names(project):
    project.write("own.py", CODE)
    project.prompt(None, model="python/own.py:app")
    assert project("run", "--dry-run", "vars.language=en,de").code == 0
    project.settings(vars={"tone": "warm", "tones": "few"})
    assert project("run", "--dry-run", "vars.tones=few,many").code == 0


def test_a_variable_that_only_some_prompts_use_is_noted_and_can_be_rescored(project):
    project.prompt()
    project.prompt("<<tone>> SAY <<x>>", name="q")
    (notice,) = notices(project, "vars.tone=a,b")
    assert "vars.tone changes nothing in p," in notice
    assert (project("run", "vars.tone=a,b").code, project("rescore").code) == (0, 0)
    assert project("rescore", "vars.ton=c").code == 2
