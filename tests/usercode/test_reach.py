"""The hash of what a Python metric can reach: which edits change it, and which do not."""

import functools
import textwrap

import pytest

from llmeval.usercode import live, reach

FILES = {
    "m.py": '''
        """Checks."""
        import re
        import helpers
        import pkg.deep
        from pkg import tools
        from shared import LIMIT as MOST

        BANNED = ["x"]
        LABELS = {"a": 1}
        PATTERN = re.compile("a+")
        RULES = []
        LEVEL = 1
        PROMPT = "Be brief."

        def rule(function):
            RULES.append(function)
            return function

        @rule
        def polite(text):
            return "please" in text

        def set_level():
            global LEVEL
            LEVEL = 2

        class Base:
            floor = 3

        class Scale(Base):
            def fits(self, n):
                return n > self.floor

        BANNED.append("y")

        def answer(call):
            return PROMPT + str(LABELS.get("a")) + helpers.unused() + PATTERN.pattern

        def check(sample, slack=0):
            """Whether it fits."""
            from late import extra
            answer = sample.response  # a local, and not the application
            return (
                PATTERN.match(answer) and answer in LABELS and answer not in BANNED
                and len(answer) < MOST + LEVEL and all(r(answer) for r in RULES)
                and Scale().fits(4) and helpers.clean(answer) and tools.ok() and pkg.deep.fine()
                and extra()
            )

        if __name__ == "__main__":
            print(answer(None))
    ''',
    "helpers.py": """
        CHARS = []

        def clean(t):
            return t.strip(*CHARS)

        def strip_these(chars):
            CHARS.append(chars)

        def unused():
            return 'u'
    """,
    "shared.py": "from limits import *\n",
    "limits.py": "LIMIT = 10\n",
    "late.py": "def extra():\n    return 5\n",
    "pkg/__init__.py": "",
    "pkg/tools.py": "from .inner import YES\n\ndef ok():\n    return YES\n",
    "pkg/inner.py": "YES = True\nOTHER = 1\n",
    "pkg/deep.py": "def fine():\n    return 7\n",
}


def hashed(root, name="m.py", old="", new=""):
    for file, source in FILES.items():
        source = textwrap.dedent(source)
        if file == name:
            assert old in source
            source = source.replace(old, new)
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).write_bytes(source.encode())
    found = reach.of_target("m.py:check", root).hash
    assert found
    return found


@pytest.mark.parametrize(
    "edit",
    [
        ("m.py", "slack=0", "slack=1"),
        ("m.py", '["x"]', "[]"),
        ("m.py", 'append("y")', 'append("z")'),
        ("m.py", '"a+"', '".*"'),
        ("m.py", '"please" in text', "True"),
        ("m.py", "LEVEL = 2", "LEVEL = 99"),
        ("m.py", "floor = 3", "floor = 3.0"),
        ("m.py", "import re\n", "import regex as re\n"),
        ("m.py", "return PROMPT", "LABELS['b'] = 2\n    return PROMPT"),
        ("m.py", "return PROMPT", "helpers.clean = bool\n    return PROMPT"),
        ("m.py", "return PROMPT", "print(BANNED.pop())\n    return PROMPT"),
        ("m.py", "if __name__", "check = bool\nif __name__"),
        ("m.py", "if __name__", "len = lambda text: 0\nif __name__"),
        ("m.py", "if __name__", "globals()['LEVEL'] = 9\nif __name__"),
        ("m.py", "if __name__", "_ = set_level()\nif __name__"),
        ("m.py", "if __name__", "_ = helpers.strip_these('x')\nif __name__"),
        ("helpers.py", "t.strip(*CHARS)", "True"),
        ("limits.py", "10", "1000"),
        ("late.py", "5", "6"),
        ("pkg/inner.py", "True", "1"),
        ("pkg/deep.py", "7", "8"),
        ("pkg/__init__.py", "", "import re\nre.match = max\n"),
    ],
    ids=str,
)
def test_an_edit_within_reach_changes_it(tmp_path, edit):
    assert hashed(tmp_path / "a") != hashed(tmp_path / "b", *edit)


@pytest.mark.parametrize(
    "edit",
    [
        ("m.py", "\n", "\r\n"),
        ("m.py", "a local, and not", "unlike"),
        ("m.py", "Whether it fits.", "Other words."),
        ("m.py", '"""Checks."""', ""),
        ("m.py", '["x"]', "[\n    'x',\n]"),
        ("m.py", "Be brief.", "Be long."),
        ("m.py", "return PROMPT", "return 'Well, ' + PROMPT"),
        ("m.py", "import re\n", "import os, re\n"),
        ("m.py", "print(answer(None))", "pass"),
        ("m.py", "if __name__", "def other(sample):\n    return 1\nif __name__"),
        ("helpers.py", "'u'", "'v'"),
        ("pkg/inner.py", "OTHER = 1", "OTHER = 2"),
    ],
    ids=str,
)
def test_any_other_edit_does_not(tmp_path, edit):
    assert hashed(tmp_path / "a") == hashed(tmp_path / "b", *edit)


@pytest.mark.parametrize(
    "code",
    [
        "import helpers\nresult = helpers.clean(actual)",
        "import helpers\nresult = getattr(helpers, 'clean')(actual)",
        "import importlib\nresult = importlib.import_module('helpers').clean(actual)",
        "from m import check\nresult = check(sample)",
    ],
)
def test_inline_code_reaches_the_projects_modules(tmp_path, code):
    hashed(tmp_path)
    before = reach.of_snippet(code, tmp_path).hash
    hashed(tmp_path, "helpers.py", "t.strip(*CHARS)", "True")
    assert reach.of_snippet(code, tmp_path).hash not in (before, "")


@pytest.mark.parametrize(
    ("code", "variables"),
    [
        ("result = actual == expected or sample.prompt", []),
        ("result = input['a'] or sample.input.get('b', 1)", ["a", "b"]),
        ("result = input[actual]", None),
        ("result = 'easy' in sample.case.tags", None),
        ("result = bool(sample)", None),
    ],
)
def test_the_variables_that_code_reads(tmp_path, code, variables):
    assert reach.of_snippet(code, tmp_path).variables == variables


def test_a_function_given_as_an_object_includes_what_it_holds(tmp_path):
    def shorter_than(limit):
        return lambda sample: len(sample.response) < limit

    def within(sample, limit):
        return len(sample.response) < limit

    def hashes(*functions):
        return [live.of_function(function, tmp_path).hash for function in functions]

    five, again, nine = hashes(shorter_than(5), shorter_than(5), shorter_than(9))
    assert five == again != nine
    assert (
        len({*hashes(functools.partial(within, limit=1), functools.partial(within, limit=2))}) == 2
    )
    assert len({*hashes(lambda s: True, lambda s: False)}) == 2
    assert hashes(shorter_than(iter([]))) == [""]
