"""Code that holds the interpreter lock, as a backtracking pattern does, in real processes."""

import signal
import subprocess
import sys
import time

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such timer")

STUCK = """import pathlib, re
def stuck(_=None):
    pathlib.Path("started").touch()
    return re.match("(a+)+$", "a" * 99 + "!")
async def stuck_async(_):
    return stuck()
"""
LLMEVAL, PYTEST = ("-m", "llmeval", "run"), ("-m", "pytest", "-p", "no:hypothesispytest")
METRIC = {"metrics": [{"python": "own.py:stuck", "name": "tone", "timeout": 0.2}]}
RULE = {"tests": {"metrics_rollup": {"name": "mine", "code": "import own; own.stuck()"}}}


def start(project, arguments):
    project.write("own.py", STUCK)
    return subprocess.Popen([sys.executable, *arguments], stdout=-1, stderr=-1, text=True)


def end(process):
    try:
        _, err = process.communicate(timeout=120)
    finally:
        process.kill()
    assert (process.returncode, "most recent call" in err) == (3, False), err
    return err


@pytest.mark.parametrize(
    ("arguments", "keys", "named"),
    [
        (LLMEVAL, METRIC, 'metric "tone"'),
        ((*PYTEST, "--llmeval"), METRIC, 'metric "tone"'),
        (("-c", "import llmeval; llmeval.run()"), RULE | {"timeout": 1}, 'rule "mine"'),
    ],
    ids=["cli", "pytest", "python"],
)
def test_stuck_code_ends_the_process_with_the_replies_stored(project, arguments, keys, named):
    project.prompt(**keys)
    assert f"{named} is stuck at own.py, line 4, past its timeout" in end(start(project, arguments))
    assert project.rows()[0]["output"] == "hi"


def test_a_stuck_async_application_ends_the_process(project):
    project.prompt(model="python/own.py:stuck_async", timeout=0.2)
    err = end(start(project, LLMEVAL))
    assert "stuck at own.py, line 4" in err and "--resume" in err


def test_a_stuck_assert_passes_ends_pytest(project):
    test = "import llmeval, own\ndef test_it(): llmeval.assert_passes(own.stuck, timeout=0.2)"
    project.write("test_it.py", test)
    err = end(start(project, PYTEST))
    assert "assert_passes is stuck at own.py, line 4" in err and "--resume" not in err


def test_ctrl_c_ends_stuck_code_without_waiting_for_its_timeout(project):
    project.prompt(metrics=[{"python": "own.py:stuck"}], timeout=100_000)
    process = start(project, LLMEVAL)
    while process.poll() is None and not (project.root / "started").exists():
        time.sleep(0.1)
    time.sleep(1)
    process.send_signal(signal.SIGINT)
    assert 'Interrupted: The metric "stuck" is stuck' in end(process)


def test_code_that_holds_the_interpreter_within_its_timeout_is_left_alone(project):
    code = """import re, time
size, took = 20, 0
while took < 2.2:
    size, started = size + 1, time.process_time()
    re.match("(a+)+$", "a" * size + "!")
    took = time.process_time() - started
result = True"""
    project.prompt(metrics=[{"code": code}])
    assert project.process("run").code == 0
