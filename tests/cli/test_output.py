"""`-o` replaces only earlier output, and nothing that is printed is a command to a CI service."""

import gc
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmeval.reports.wording import inert, inert_json
from tests.helpers.standin import error

WRITERS = [
    *(f"report --format {name}" for name in ("terminal", "md", "html", "junit", "json")),
    *(f"export --format {name}" for name in ("jsonl", "csv", "baseline")),
    *(f"compare --format {name}" for name in ("terminal", "md", "html", "json")),
    *(f"review agreement --format {name}" for name in ("terminal", "md", "html", "json")),
    *(f"review export --format {name}" for name in ("csv", "jsonl", "csv --pending")),
    *(f"review suggest --reviewer ann --format {name}" for name in ("terminal", "json")),
]
OWN_FILES = {
    "prompts/system.txt": "From English to French\n",
    "prompts/judge.md": "### Run the checks\n\n**PASS** if it is polite.\n",
    "later.csv": "case,prompt,reply\n1,a,b\n",
    "later.jsonl": '{"case": "a", "prompt": "b"}\n',
    "later.json": '{"verdict": "pass", "question": "a"}',
    "page.html": "<!doctype html>\n<title>Mine</title>",
    ".env": "A=1\n",
    ".env.local": "A=1\n",
    "__init__.py": "",
}


@pytest.fixture
def reviewed(project):
    project.settings(judge_model="openai/gpt-4o")
    project.prompt(cases=[{"input": {"x": x * 3000}, "expected": "a"} for x in "ab"])
    project("run")
    project("run")
    project.write("scores.csv", "case,reviewer,score\n1,ann,4\n")
    assert project("review", "import", "scores.csv").code == 0
    return project


@pytest.mark.parametrize("command", WRITERS)
def test_output_replaces_its_own_kind_and_nothing_else(reviewed, command):
    for name, text in OWN_FILES.items():
        reviewed.write(name, text)
    (reviewed.root / "link").symlink_to("llmeval.yaml")
    for name in (*OWN_FILES, "llmeval.yaml", "link", ".llmeval/results.db"):
        gc.collect()  # a store that an earlier command left open changes its file as it closes
        before = (reviewed.root / name).read_bytes()
        assert reviewed(*command.split(), "-o", name).code == 2
        assert (reviewed.root / name).read_bytes() == before
    reviewed.write("out", "")
    for _ in range(2):
        assert "Wrote out." in reviewed(*command.split(), "-o", "out").err
    if "baseline" not in command:
        reviewed("export", "--format", "baseline", "-o", "kept")
        assert reviewed(*command.split(), "-o", "kept").code == 2
        assert "llmeval_baseline" in (reviewed.root / "kept").read_text()


@pytest.mark.parametrize("command", ["report", "compare", "review agreement"])
@pytest.mark.parametrize("form", ["terminal", "md"])
def test_text_that_was_redirected_to_a_file_can_be_replaced(reviewed, command, form):
    words = [*command.split(), "--format", form]
    reviewed.write("out", reviewed(*words).out.encode())
    assert "Wrote out." in reviewed(*words, "-o", "out").err


def test_a_refusal_comes_before_any_call(reviewed, server):
    calls = len(server.requests)
    assert reviewed("compare", "--judge", "-o", "scores.csv", "--format", "md").code == 2
    assert reviewed("review", "suggest", "--reviewer", "ann", "-o", "llmeval.yaml").code == 2
    assert len(server.requests) == calls


COMMAND = re.compile(r"(?mi)^\s*::|##(vso|teamcity)?\[")
HOSTILE = "a\n::error::b\n  ::stop-commands::c\n##[error]d ##vso[task.e]f ##teamcity[g]\n"
HOSTILE += "::notice::wrapped " * 12


@pytest.mark.parametrize(
    "command",
    [
        "run",
        "run --dry-run",
        "report",
        "report --format md",
        "report --format json",
        "report --format junit",
        "report --format html",
        "compare",
        "compare --format md",
        "export",
        "export --format baseline",
    ],
)
def test_a_reply_stays_text_in_a_log(project, server, command):
    cases = [{"name": f"::{x}", "input": {"x": x}, "expected": "ok"} for x in (HOSTILE, "down")]
    project.prompt(cases=cases)
    server.script = lambda asked: "ok"
    project("run")
    server.script = lambda asked: error(400, HOSTILE) if "down" in asked.prompt else HOSTILE
    project("run")
    ran = project(*command.split())
    assert "error" in ran.out
    assert not COMMAND.search(ran.out + ran.err)


def test_csv_stays_text_in_a_pipe_and_exact_in_a_file(project):
    reply = HOSTILE + "\r::error::after a lone return"
    project.prompt(cases=[{"input": {"x": reply}, "expected": "ok"}])
    project("run")
    piped = project.process("export", "--format", "csv").out
    assert "stop-commands" in piped and not COMMAND.search(piped)
    with open("tries.csv", "wb") as file:
        project.spawn("export", "--format", "csv", stdout=file).communicate()
    assert reply.encode() in (project.root / "tries.csv").read_bytes()


def test_an_error_stays_text_in_a_log(project):
    project.write("app.py", f"raise ValueError({HOSTILE!r})")
    project.prompt()
    ran = project("run", "model=python/app.py:answer")
    assert ("stop-commands" in ran.err, COMMAND.search(ran.err)) == (True, None)


def test_data_on_standard_output_reads_back_the_same(project):
    project.prompt(cases=[{"input": {"x": HOSTILE}, "expected": "ok"}])
    project("run")
    assert project.rows()[0]["output"] == HOSTILE
    project("report", "-o", "junit.xml")
    printed = ElementTree.fromstring(project("report", "--format", "junit").out)
    assert list(printed.itertext()) == list(ElementTree.parse("junit.xml").getroot().itertext())


@given(st.lists(st.sampled_from([*":# [\n\t\\a\xa0", "::", "##", "vso", "TeamCity"])).map("".join))
def test_no_text_holds_a_command_once_it_is_inert(text):
    assert not COMMAND.search(inert(text))
    assert inert(inert(text)) == inert(text)
    assert inert(text).replace("\\", "") == text.replace("\\", "")
    assert json.loads(inert_json(json.dumps(text))) == text


def test_a_reply_stays_text_in_pytests_output(project):
    project.prompt(cases=[{"input": {"x": HOSTILE}, "expected": "ok"}])
    command = [sys.executable, "-m", "pytest", "--llmeval", "-rA"]
    ran = subprocess.run(command, capture_output=True, text=True, cwd=project.root)
    assert (ran.returncode, "stop-commands" in ran.stdout) == (1, True)
    assert not COMMAND.search(ran.stdout + ran.stderr)


def test_an_export_with_no_rows_replaces_only_rows(project):
    project.prompt()
    project("run")
    project("export", "--format", "baseline", "-o", "kept")
    assert project("review", "export", "--format", "jsonl", "-o", "kept").code == 2
    project("review", "export", "--pending", "-o", "sheet.jsonl")
    assert project("review", "export", "-o", "sheet.jsonl").code == 0
