"""What runs and their variants are called, and the commit that a run records."""

import json
import os
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

import llmeval
from llmeval.core.variant_names import short_names

APP = "def small(call): return 'no'\ndef large_checked(call): return 'hi'\n"
SWEEP = "model=python/app.py:small,python/app.py:large_checked"


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (["p"], ["p"]),
        (["p", "q"], ["p", "q"]),
        (["p model=openai/a", "p model=azure/a", "p model=x/b"], ["openai/a", "azure/a", "b"]),
        (["p model=ollama/qwen:7b", "p model=ollama/llama:8b"], ["qwen:7b", "llama:8b"]),
        (["p model=python/a.py:go", "p model=python/b.py:go"], ["a.py:go", "b.py:go"]),
        (["p temperature=0", "p temperature=1"], ["temperature=0", "temperature=1"]),
        (["p params=2", "p params=1"], ["params=2", "params=1"]),
        (["p model=x/a params=b", "p model=x/b params=a"], ["a params=b", "b params=a"]),
        (["p vars.x='a b=c' seed=1", "p vars.x=d seed=1"], ["x='a b=c' seed=1", "x=d seed=1"]),
        (["p vars.seed=1 seed=2"], ["vars.seed=1 seed=2"]),
        (["p model=x/a", "p model=x/a (2)"], ["a", "a (2)"]),
        (["p model=x/a", "q model=x/a"], ["p a", "q a"]),
        (["p", "p model=x/p"], ["p", "model=p"]),
    ],
)
def test_a_name_is_what_tells_a_variant_apart(labels, names):
    assert short_names([(label[0], label) for label in labels]) == names


_PIECES = [" model=", " params=", " vars.a=", " a=", "x/", "a.py:", "a", "p", "1", " (2)", "'", " "]


@given(st.sets(st.lists(st.sampled_from(_PIECES), max_size=6).map("".join), max_size=6))
def test_no_name_can_be_taken_for_another_variant(endings):
    labels = ["p" + ending for ending in sorted(endings)]
    names = short_names([("p", label) for label in labels])
    assert len(set(names)) == len(labels)
    for name, label in zip(names, labels, strict=True):
        assert name and not name.isdecimal()
        assert name == label or name not in labels


def test_reports_show_names_and_compare_takes_them(project):
    project.write("app.py", APP)
    project.prompt()
    project("run", SWEEP)
    assert "in small" in (text := project("report").text) and "p model=" not in text
    assert [(v["name"], v["label"]) for v in project.variants()] == [
        ("small", "p model=python/app.py:small"),
        ("large_checked", "p model=python/app.py:large_checked"),
    ]
    project("export", "--format", "baseline", "-o", "b.json")
    text = project("compare", "b.json:small", "1:large_checked").text
    assert "From b.json (small) to run 1 (large_checked)" in text


def git(*arguments):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    return subprocess.check_output(["git", *identity, *arguments], text=True).strip()


def latest(project):
    run = project("report", "--format", "json").json["runs"][-1]
    return run["name"], run["commit"], run["dirty"]


@pytest.fixture
def commit(project):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    project.write("app.py", APP)
    project.prompt()
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Start")
    return git("rev-parse", "HEAD")


def test_a_run_records_its_name_and_commit(project, commit):
    project("run", SWEEP, "--name", "first try")
    assert latest(project) == ("first try", commit, False)
    (project.root / ".llmeval/.gitignore").unlink()
    project.write("sub/.llmeval/results.db", "")
    project.write("__pycache__/app.pyc", "")
    project("run", SWEEP)
    assert latest(project) == (None, commit, False)
    project.write("notes.txt", "new")
    llmeval.run([SWEEP], name="third")
    assert latest(project) == ("third", commit, True)
    assert f"third {commit[:7]}*" in project("runs").text
    assert f'"first try", commit {commit[:7]} (' in project("report", 1).text
    assert f'run 3: "third", commit {commit[:7]} with changes' in project("compare").text
    assert project("compare", "--format", "json").json["after_run"]["commit"] == commit
    assert json.loads(project("export", "--format", "baseline").out)["run"]["name"] == "third"


def test_a_rescore_keeps_the_commit_that_made_the_replies(project, commit):
    project("run", "--name", "first")
    git("commit", "--allow-empty", "-qm", "Later")
    project("rescore")
    assert latest(project) == ("first", commit, False)


def test_a_run_needs_no_git(project, commit):
    os.environ["PATH"] = ""
    assert project("run").code == 0
    assert latest(project) == (None, None, None)


def test_an_empty_name_is_refused_before_any_call(project):
    project.prompt()
    assert project("run", "--name", " ").code == 2
    assert not (project.root / ".llmeval").exists()
