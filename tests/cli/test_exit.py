"""What happens as the process ends."""


def test_a_file_that_a_metric_left_open_is_written_out(project):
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
    assert project.process("run").code == 0
    assert (project.root / "log.txt").read_text() == "hi"


def test_the_store_is_closed_into_one_file(project):
    project.prompt()
    assert project.process("run").code == 0
    assert [path.name for path in project.root.glob(".llmeval/results*")] == ["results.db"]
