"""An application that is a command: its arguments, its faults, its files and its children."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from tests.helpers.project import many, until
from tests.helpers.service import define, everything_stored

START = "import json, os, subprocess, sys, time\ncall = json.load(sys.stdin)\n"
SAFE = [{"not": {"contains": "password"}}]


def program(project, source, *arguments, **keys):
    project.write("bot.py", START + source)
    define(project, {"command": [sys.executable, "bot.py", *arguments]} | keys)


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_a_node_program(project):
    source = """
        const call = JSON.parse(require("fs").readFileSync(0, "utf8"));
        console.error("a line of its log");
        console.log(JSON.stringify({answer: require("./lib").same(call.input.x)}));
        """
    project.write("bot.js", source)
    project.write("lib.js", "exports.same = (text) => text;")
    define(project, {"command": ["node", "bot.js"], "reply": "answer"})
    many(project, 40, text=None)
    assert project("run").code == 0
    assert [row["output"] for row in project.rows()] == [f"w{n}" for n in range(40)]
    project.write("lib.js", "exports.same = (text) => `${text}`;")
    assert "lib.js, which the application" in project("run", "--resume").text


def test_what_it_is_given(project, monkeypatch):
    text = "-a $(touch made) 'é' \"b\"\n; *"
    source = "print(json.dumps([call, sys.argv[1:], os.getcwd(), os.environ['MARK']]))"
    program(project, source, "--q=<<x>>", "--", "<<x>>")
    project.write(".env", "MARK=m")
    project.prompt("Q", SAFE, [{"input": {"x": text, "answer": 4}}], inputs=["x"])
    monkeypatch.chdir(project.root / "prompts")
    assert project("run").code == 0
    call, *rest = json.loads(project.rows()[0]["output"])
    assert rest == [[f"--q={text}", "--", text], str(project.root), "m"]
    assert call.pop("session")
    assert call == {"input": {"x": text}, "messages": [{"role": "user", "content": "Q"}]}


@pytest.mark.parametrize(
    ("command", "value", "message"),
    [
        (["no-such-program"], "a", "is not on PATH"),
        ("python bot.py", "a", "No shell is used"),
        (["bot.py"], "a", 'write "./bot.py"'),
        (["./bot.py"], "a", "is not executable"),
        (["<<x>>"], "a", "as a program or as code"),
        (["env", "bash", "-lc", "echo <<x>>"], "a", "as a program or as code"),
        (["node", "--eval=f('<<x>>')"], "a", "as a program or as code"),
        ([sys.executable, "-c", "print('<<x>>')"], "a", "as a program or as code"),
        ([sys.executable, "bot.py", "<<x>>"], "--help", "taken for an option"),
        ([sys.executable, "bot.py", "-c", "<<x>>"], "a\0", "NUL"),
    ],
)
def test_mistakes_are_config_errors(project, command, value, message):
    project.write("bot.py", "open('ran', 'w')")
    define(project, {"command": command})
    project.prompt(None, SAFE, [{"input": {"x": "fine"}}, {"input": {"x": value}}])
    ran = project("run")
    assert (ran.code, message in ran.text, Path("ran").exists()) == (2, True, False), ran.text


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("print('half'); sys.exit('the index is gone')", "exited with code 1: the index is gone"),
        ("print('half', flush=True); os.kill(os.getpid(), 9)", "ended by signal 9"),
        ("sys.stderr.write('x' * 10**6); sys.exit(' at last')", "xxx at last"),
        ("print('Loading'); print('{}')", "Print logs to standard error"),
        ("sys.stdout.buffer.write(b'caf\\xe9')", "must print UTF-8"),
        ("while True: print('y' * 10**5)", "larger than 20 MB"),
    ],
)
def test_faults_are_errors(project, source, message):
    program(project, source, reply="answer")
    project.prompt(None, SAFE)
    assert project("run").code == 3
    assert message in project.rows()[0]["error"]


def test_it_can_ask_to_be_tried_again_and_need_not_read_its_input(project):
    source = "import os, sys\nif not os.path.exists('a'): open('a', 'w'); sys.exit(75)\nprint('hi')"
    project.write("bot.py", source)
    define(project, {"command": [sys.executable, "bot.py"]})
    project.prompt(None, cases=[{"input": {"x": "a" * 10**6}, "expected": "hi"}])
    assert (project("run").code, project.rows()[0]["output"]) == (0, "hi")


def test_secrets_in_arguments_are_not_kept(project):
    project.write(".env", "DOOR=marmalade")
    program(project, "sys.exit(str(sys.argv))", "${oc.env:DOOR}", "--token", "blackbird")
    project.prompt(None)
    kept = project("run").text + everything_stored(project)
    assert [word in kept for word in ("--token", "marmalade", "blackbird")] == [True, False, False]


@pytest.mark.parametrize(
    ("name", "noticed"),
    [
        ("bot.py", True),
        ("helper.py", True),
        ("words.txt", True),
        ("data/deep/a.txt", True),
        ("data/new.txt", True),
        ("data/log.txt", False),
        (".env", False),
    ],
)
def test_an_edit_to_its_files_is_noticed(project, name, noticed):
    for other in ("helper.py", "words.txt", "data/deep/a.txt", "data/log.txt", ".env"):
        project.write(other, "# one\n")
    files = ["data", "!data/log.txt"]
    program(project, "import helper; print('hi')\n", "--words=words.txt", ".env", files=files)
    project.prompt(None)
    assert project("run").code == 0
    with open(name, "a") as file:
        file.write("# two\n")
    assert project("run", "--resume").code == (2 if noticed else 0)
    project("run")
    assert ("definition or code changed" in project("compare").text) == noticed


FAMILY = """
sleep = [sys.executable, "-c", "import time; time.sleep(100)"]
children = [subprocess.Popen(sleep, start_new_session=apart) for apart in (False, True)]
with open("pids.part", "w") as file:
    print(os.getpid(), *(child.pid for child in children), file=file)
os.rename("pids.part", "pids")
time.sleep(call["input"]["x"])
print("hi")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to a supervisor")
@pytest.mark.parametrize("ending", ["exit", "timeout", "SIGINT", "SIGKILL"])
def test_its_children_end_with_it(project, ending):
    program(project, FAMILY)
    project.prompt(None, cases=[{"input": {"x": 0 if ending == "exit" else 100}, "expected": "hi"}])
    limits = ["timeout=3", "retries=0"] if ending == "timeout" else []
    process = project.spawn("run", *limits, start_new_session=True)
    until(Path("pids").exists)
    if ending.startswith("SIG"):
        os.killpg(process.pid, getattr(signal, ending))
    output = "".join(process.communicate(timeout=60))
    until(lambda: not any(Path("/proc", pid).exists() for pid in Path("pids").read_text().split()))
    assert (process.returncode == 0, "Traceback" in output) == (ending == "exit", False)
