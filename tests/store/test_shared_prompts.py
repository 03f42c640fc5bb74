"""A long prompt is stored once, whatever is in it."""

import pytest

from tests.helpers.project import KEY, many

RULES = "".join(f"Rule {n}: answer {{field_{n}}} kindly. " for n in range(600))


@pytest.mark.parametrize(
    "text",
    [
        RULES + "<<x>>",
        "word " * 4000 + KEY + " <<x>>",
    ],
    ids=["braces", "a secret"],
)
def test_it_is_stored_once(project, text):
    many(project, 100, text=text)
    project("run")
    project("export", "--format", "baseline", "-o", "b.json")
    for name in "b.json", ".llmeval/results.db":
        content = (project.root / name).read_bytes()
        assert (len(content) < 500_000, KEY.encode() in content) == (True, False)


def test_it_may_have_any_number_of_placeholders(project, server):
    many(project, 1, text="".join(f"{n} {'word ' * 50}<<x>> " for n in range(1200)))
    assert project("run").code == 1
    assert server.requests[0].prompt in project("export").out
