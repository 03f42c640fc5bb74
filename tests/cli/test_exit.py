"""What happens as the process ends."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize("how", [["-m", "llmeval", "run"], ["-c", "import llmeval; llmeval.run()"]])
def test_a_file_that_a_metric_left_open_is_written_out(project, how):
    project.write(
        "metrics.py",
        """
        log = open("log.txt", "w")

        def check(sample):
            log.write(sample.response)
            return True
        """,
    )
    project.prompt(metrics=[{"python": "metrics.py:check"}])
    subprocess.run([sys.executable, *how], check=True, capture_output=True)
    assert (project.root / "log.txt").read_text() == "hi"


def test_the_store_is_closed_into_one_file(project):
    project.prompt()
    assert project.process("run").code == 0
    assert [path.name for path in project.root.glob(".llmeval/results*")] == ["results.db"]
