"""`init --example`, and the project that `rag` writes."""

import os
from pathlib import Path


def test_it_passes_without_a_model_and_fails_where_it_says(project, server):
    outcome = project("init", "demo", "--example", "rag", "--run")
    assert (outcome.code, "8 of 8 cases passed" in outcome.text) == (0, True)
    assert not server.requests
    os.chdir("demo")
    assert "8 missed in retrieval" in project("run", "vars.top_k=0,1,2").text
    prompt = Path("prompts/questions.yaml")
    prompt.write_text(prompt.read_text().replace("# - judge", "- judge"))
    assert project("run", "judge_model=openai/gpt-4o").code == 0
    assert len(server.requests) == 16


def test_examples_are_written_only_when_asked_for(project):
    project("init", "plain")
    assert not {"examples", "app.py"} & {path.name for path in Path("plain").iterdir()}
    for name in "rags", "..", "":
        outcome = project("init", "other", "--example", name)
        assert (outcome.code, "rag" in outcome.text, Path("other").exists()) == (2, True, False)
