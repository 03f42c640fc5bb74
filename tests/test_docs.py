"""The examples in the docs run, and their links and names hold."""

import re
import shlex
from pathlib import Path

import pytest

import llmeval
from llmeval.core.settings import Settings
from llmeval.metrics.registry import CHECKS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(page):
    return (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text(page), re.DOTALL | re.MULTILINE)


def write_files(project, page):
    """Write each example that starts with a comment naming its file."""
    for block in blocks(page, "(?:yaml|python)"):
        if named := re.match(r"# (\S+\.(yaml|py))\n", block):
            project.write(named[1], block)


@pytest.mark.parametrize("page", ["configuration", "metrics", "judges", "models"])
def test_example_projects_pass(project, page):
    write_files(project, page)
    assert project("run").code == 0


def test_example_functions_run(project):
    write_files(project, "metrics")
    write_files(project, "models")
    metrics = [{"python": f"metrics.py:{name}"} for name in ("is_polite", "is_english")]
    project.prompt(None, metrics, [{"input": {"ticket": "A crash."}}])
    project("run", "prompts=p", "model=python/app.py:answer", "judge_model=openai/a")
    assert [score["status"] for score in project.rows()[0]["scores"]] == ["pass", "fail"]


def test_the_example_of_steps_runs(project):
    write_files(project, "steps")
    project.prompt(None, [{"tool_calls": "find_order"}], [{"input": {"question": "How long?"}}])
    assert project("run", "model=python/app.py:answer").code == 0
    row = project.rows()[0]
    assert (row["context"][0]["id"], row["state"]) == ("returns", {"open": 0})


@pytest.mark.parametrize("index", range(len(blocks("python", "python"))))
def test_python_examples_run(project, server, index):
    write_files(project, "configuration")
    exec(blocks("python", "python")[index], {})
    assert server.requests


def test_the_tutorial_runs(project):
    write_files(project, "tutorial")
    project.write("tickets.csv", blocks("tutorial", "csv")[0])
    commands = [
        shlex.split(line) for block in blocks("tutorial", "sh") for line in block.splitlines()
    ]
    assert [project(*command[1:]).code for command in commands] == [0] * 8


def test_the_stores_example_query(project):
    import sqlite3

    project.prompt()
    project("run")
    db = sqlite3.connect(".llmeval/results.db")
    assert db.execute(blocks("store", "sh")[0].split('"')[1]).fetchall() == [("p", "pass", "hi")]
    tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    db.close()
    assert [name for name in tables if f"`{name}`" not in text("store")] == ["sqlite_sequence"]


def test_every_name_is_documented():
    for page, names in [
        ("configuration", Settings.__struct_fields__),
        (
            "metrics",
            [*CHECKS, *(key for check in CHECKS.values() for key in check.__struct_fields__)],
        ),
        ("judges", llmeval.CRITERIA),
    ]:
        assert [name for name in names if f"`{name}" not in text(page)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.is_file(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
    assert page.name == "README.md" or f"docs/{page.name}" in PAGES[0].read_text("utf-8")
