"""Runs with chosen outcomes, for tests of what reads runs back."""

MARKS = {"+": "yes", "x": "no", "!": "boom"}

CHECK = {
    "name": "check",
    "code": "assert actual != 'boom', 'it went boom'\nresult = actual == expected",
}


def case(index, tries, **keys):
    """A case whose tries pass (`+`), fail (`x`) or are errors (`!`)."""
    outputs = [MARKS[mark] for mark in tries]
    return {"input": {"x": f"q{index}"}, "expected": "yes", "outputs": outputs} | keys


def record(project, cases, *overrides, name="p", **keys):
    """Run cases, each given whole or as its tries."""
    cases = [case(i, each) if isinstance(each, str) else each for i, each in enumerate(cases, 1)]
    keys.setdefault("metrics", [CHECK])
    project.prompt(cases=cases, name=name, **keys)
    tries = len(cases[0]["outputs"])
    outcome = project("run", f"prompts={name}", "model=recorded", f"n_tries={tries}", *overrides)
    assert outcome.code != 2, outcome.text
    return outcome
