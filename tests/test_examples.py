"""Runs every `>>>` example in the package, and checks that each public name has one."""

import ast
import doctest
import importlib
from itertools import pairwise
from pathlib import Path

import pytest

import llmeval

PACKAGE = Path(llmeval.__file__).parent
TREES = {
    path: ast.parse(source)
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>>" in (source := path.read_text("utf-8"))
}


def text_of(node):
    """The text of a statement that is a bare string, as every docstring is."""
    is_constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return node.value.value if is_constant and isinstance(node.value.value, str) else ""


def examples():
    """They are read from the source, since Python drops the docstring under a constant."""
    for path, tree in TREES.items():
        for node in ast.walk(tree):
            if ">>> " in (text := text_of(node)):
                name = f"{path.relative_to(PACKAGE).as_posix()}:{node.lineno}"
                yield pytest.param(path, node.lineno, text, id=name)


@pytest.mark.parametrize(("path", "line", "text"), list(examples()))
def test_an_example_gives_what_it_shows(project, path, line, text):
    """Each runs in its own project, whose prompt `math` asks for 4 + 5."""
    case = {"input": {"a": 4, "b": 5}, "expected": 9}
    project.prompt("What is <<a>> + <<b>>?", ["number"], [case], name="math")
    parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
    module = importlib.import_module(".".join(parts).removesuffix(".__init__"))
    test = doctest.DocTestParser().get_doctest(text, vars(module), path.name, str(path), line - 1)
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    failed, attempted = runner.run(test, out=report.append)
    assert attempted
    assert not failed, "".join(report)


def docstring_of_constant(name):
    for tree in TREES.values():
        for statement, following in pairwise(tree.body):
            if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == name:
                return text_of(following)
    return ""


@pytest.mark.parametrize("name", llmeval.__all__)
def test_a_public_name_is_described_and_has_an_example(name):
    value = getattr(llmeval, name)
    docstring = value.__doc__ if callable(value) else docstring_of_constant(name)
    description, prompt, _ = (docstring or "").partition(">>> ")
    assert description.strip() and prompt, f"Give llmeval.{name} a docstring with an example."
