"""What a project's files mean for the rest of a pytest session."""

import pytest

from tests.helpers.pytest_runs import EITHER_WAY, run


@pytest.mark.parametrize("arguments", [["--llmeval"], ["llmeval.yml"], ["-o", "llmeval=."]])
def test_the_yml_ending_works(project, arguments):
    project.prompt()
    (project.root / "llmeval.yaml").rename(project.root / "llmeval.yml")
    project.write("pytest.ini", "[pytest]")
    ran = run(*arguments)
    assert (ran.code, "1 passed" in ran.out) == (0, True)


@EITHER_WAY
def test_only_the_run_sees_the_projects_variables(project, workers):
    project.write(".env", "SHOP_REGION=north")
    project.prompt(metrics=[{"code": "import os; result = os.environ['SHOP_REGION'] == 'north'"}])
    for name in "before", "after":
        project.write(
            f"test_{name}.py", "import os\ndef test(): assert not os.getenv('SHOP_REGION')"
        )
    ran = run("test_before.py", "llmeval.yaml", "test_after.py", *workers)
    assert (ran.code, "3 passed" in ran.out) == (0, True)
