"""Many runs in one process: whose modules each gets, and which files the user's code reads."""

import asyncio
import importlib
import os
import py_compile
import sys

import pytest

import llmeval
from llmeval import usercode
from tests.helpers.project import Project

APPLICATIONS = {
    "top": "import helper\ndef app(call): return helper.WORD",
    "lazy": "def app(call):\n    from helper import WORD\n    return WORD",
    "async": "async def app(call):\n    from helper import WORD\n    return WORD",
    "stream": "def app(call):\n    from helper import WORD\n    yield WORD",
    "package": "from lib import words\ndef app(call): return words.WORD",
}
EVERY_IMPORT = pytest.mark.parametrize("source", APPLICATIONS.values(), ids=APPLICATIONS)


@pytest.fixture(autouse=True)
def own_modules():
    usercode.end_run()
    yield
    for name in "helper", "lib", "lib.words":
        sys.modules.pop(name, None)


def make(project, source, word, folder="."):
    (project.root / folder).mkdir(exist_ok=True)
    made = Project(project.root / folder, None)
    made.prompt(None, model="python/app.py:app")
    made.write("app.py", source)
    made.write("lib/words.py", "from helper import WORD")
    say(made, word)
    return made


def say(project, word):
    """Keeps the file's size and time, which is all that Python's bytecode goes by."""
    os.utime(project.write("helper.py", f"WORD = {word!r}"), (1e9, 1e9))


def passes(project):
    return llmeval.run(path=project.root).passed


@EVERY_IMPORT
def test_an_edited_helper_is_imported_again(project, source):
    make(project, source, "hi")
    py_compile.compile("helper.py")
    assert passes(project)
    say(project, "no")
    assert not passes(project)


@EVERY_IMPORT
def test_each_project_has_its_own_helper(project, source):
    first, second = make(project, source, "hi", "a"), make(project, source, "no", "b")
    assert [passes(p) for p in (first, second, first, second)] == [True, False, True, False]
    assert str(first.root) not in sys.path


def test_a_project_cannot_import_what_only_an_earlier_one_has(project):
    first, second = (make(project, APPLICATIONS["top"], "hi", folder) for folder in "ab")
    (second.root / "helper.py").unlink()
    assert passes(first)
    with pytest.raises(llmeval.ConfigError, match='imports "helper"'):
        passes(second)


def test_inline_code_gets_the_current_helper(project):
    project.prompt(metrics=[{"code": "import helper\nresult = actual == helper.WORD"}])
    say(project, "hi")
    assert passes(project)
    say(project, "no")
    assert not passes(project)


@EVERY_IMPORT
def test_the_callers_module_of_the_same_name_is_neither_used_nor_lost(project, source):
    callers, own = make(project, source, "no", "a"), make(project, source, "hi", "b")
    sys.path.insert(0, str(callers.root))
    helper = importlib.import_module("helper")
    assert passes(own) and passes(own)
    assert importlib.import_module("helper") is helper


@EVERY_IMPORT
def test_the_callers_copy_of_a_helper_is_shared_until_it_is_edited(project, source):
    make(project, source, "no")
    sys.path.insert(0, str(project.root))
    helper = importlib.import_module("helper")
    helper.WORD = "hi"
    assert passes(project)
    say(project, "ho")
    assert not passes(project)
    assert sys.modules["helper"] is helper


def test_unchanged_modules_are_kept(project):
    make(project, "print('x', file=open('log', 'a'))\ndef app(call): return 'hi'", "")
    assert passes(project) and passes(project)
    assert (project.root / "log").read_text() == "x\n"


@pytest.mark.parametrize(
    "source",
    [
        "TEXT = open('word.txt').read()\ndef app(call): return TEXT",
        "import functools\n@functools.cache\ndef text(): return open('word.txt').read()\n"
        "def app(call): return text()",
    ],
)
def test_a_module_that_holds_an_edited_data_file_is_imported_again(project, source):
    make(project, source, "")
    project.write("word.txt", "hi")
    assert passes(project)
    project.write("word.txt", "no")
    assert not passes(project)


def watched(project, source, root=None):
    """The files that `app` reads in two calls, and the log of them."""
    project.write("app.py", "import asyncio, os, pathlib, concurrent.futures as f\n" + source)
    loaded = usercode.load("app.py:app", project.root, "here")
    function = usercode.UserFunction(loaded, root or project.root)
    asyncio.run(function(None, 30, "app"))
    asyncio.run(function(None, 30, "app"))
    return {key: now for key, now in dict(function.files).items() if now}, function.files


@pytest.mark.parametrize(
    "source",
    [
        "def app(_): open('data/p.txt').read()",
        "def app(_): os.close(os.open(b'data/../data/p.txt', os.O_RDONLY))",
        "async def app(_): pathlib.Path('data/p.txt').read_bytes()",
        "async def app(_): await asyncio.to_thread(open, 'data/p.txt')",
        "def app(_): f.ThreadPoolExecutor().submit(pathlib.Path('data/p.txt').read_text).result()",
    ],
)
def test_a_file_that_a_call_reads_is_noted_once(project, source):
    project.write("data/p.txt", b"a\nb\n")
    files, heard = watched(project, source)
    assert (list(files), heard) == (["data/p.txt"], list(files.items()))
    project.write("data/p.txt", b"a\r\nb\r\n")
    assert usercode.changed_reads(project.root, files) == []
    project.write("data/p.txt", b"a\nc\n")
    assert usercode.changed_reads(project.root, files) == ["data/p.txt"]
    (project.root / "data/p.txt").unlink()
    assert usercode.changed_reads(project.root, files) == ["data/p.txt"]


def test_a_file_beside_the_code_counts_outside_the_project_and_so_does_a_missing_one(project):
    source = "def app(_):\n  try: open('p.txt')\n  except OSError: pass"
    files, _ = watched(project, source, project.root / "evals")
    (project.root / "evals").mkdir()
    assert usercode.changed_reads(project.root / "evals", files) == []
    project.write("p.txt", "new")
    assert usercode.changed_reads(project.root / "evals", files) == ["../p.txt"]


def test_logs_caches_and_the_files_of_others_are_not_inputs(project):
    for name in ".llmeval/x", "cache", "swapped", "venv/site-packages/x", "helper.py":
        project.write(name, "")
    source = """def app(_):
    import helper
    open('log', 'a').close()
    for name in 'log .llmeval/x cache swapped venv/site-packages/x'.split() + [os.devnull]:
        open(name).close()
    open('cache', 'w').close()
    open('new', 'w').close()
    os.replace('new', 'swapped')
"""
    files, heard = watched(project, source)
    assert (files, dict(heard)) == ({}, {"cache": None, "swapped": None})


def test_what_was_read_on_import_is_known_whoever_imported_it_first(project):
    for name in "shared", "own", "rubric":
        project.write(f"{name}.txt", name)
    project.write("lib/__init__.py", "from . import words")
    project.write("lib/words.py", "open('shared.txt').close()")
    project.write("metric.py", "import lib\nopen('rubric.txt').close()\ndef f(_): pass")
    project.write("app.py", "import lib\nopen('own.txt').close()\ndef f(_): pass")
    for _ in range(2):
        usercode.start_run()
        usercode.load("metric.py:f", project.root, "here")
        function = usercode.load("app.py:f", project.root, "here")
        files = usercode.UserFunction(function, project.root).files
        assert sorted(dict(files)) == ["own.txt", "shared.txt"]


def test_a_metric_that_changes_what_it_is_given_affects_nothing_else(project, server):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"a": [1]}'}}
    server.script = lambda asked: {"content": "hi", "tool_calls": [call]}
    code = """
lists = [input["deep"]["a"], expected, sample.reply.tool_calls[0].arguments["a"]]
lists += [sample.case.turns[0].expected]
mappings = [sample.case.history[0], sample.messages[0], sample.case.metrics[0]]
result = all(len(x) == 1 for x in lists) and not any("changed" in x for x in mappings)
for x in lists: x.append(0)
for x in mappings: x["changed"] = True
"""
    case = {
        "input": {"deep": {"a": [1]}},
        "expected": [1],
        "history": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}],
        "turns": [{"user": "c", "expected": [1]}],
        "metrics": [{"code": code}],
    }
    project.prompt(None, [{"code": code}], [case])
    assert project("run", "n_tries=4", "rule=all", "concurrency=1").code == 0


def test_a_grade_may_have_no_reasoning(project):
    project.write("m.py", "import llmeval\ndef f(s): return llmeval.Grade(1, True, reasoning=None)")
    project.prompt(metrics=[{"python": "m.py:f"}])
    assert project("run").code == 0
