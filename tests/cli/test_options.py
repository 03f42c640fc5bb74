"""Options that a newcomer tries first."""

import pytest

import llmeval


def test_version(project):
    outcome = project("--version")
    assert (outcome.code, outcome.out) == (0, f"llmeval {llmeval.__version__}\n")


@pytest.mark.parametrize("command", ["run", "rescore"])
@pytest.mark.parametrize("option", ["-o r.html", "--output=r.html", "--format json"])
def test_an_option_of_report_says_where_it_belongs(project, server, command, option):
    project.prompt()
    outcome = project(command, *option.split())
    assert (outcome.code, len(server.requests)) == (2, 0)
    assert "llmeval report -o report.html" in outcome.text
