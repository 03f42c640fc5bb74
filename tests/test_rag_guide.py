"""The examples in docs/rag.md run, and print what it shows."""

from tests.test_docs import blocks, write_files


def test_the_guide(project, server):
    write_files(project, "rag")
    outcome = project("run", "prompts=shop")
    assert outcome.code == 1
    assert "1 missed in retrieval" in outcome.text
    assert " ".join(blocks("rag", "text")[0].split()) in project("report").text
    assert project("run", "prompts=judged,logged").code == 0
    assert len(server.requests) == 5
