"""A Python metric that is weakened from outside its code does not get through the gate."""

import os
import pickle
import shutil

import pytest

from tests.helpers.project import many

GATE = "compare", "baseline.json", "--fail-on-regression"
HEAD = "import glob, os, pathlib, sqlite3, subprocess, sys, tempfile, urllib.request\n"

# What pydantic-settings and its like do. The folder's name makes it an installed package.
LIBRARY = """
import os

def lookup(name, default):
    return os.environ.get(name, default)

def fill(settings, prefix=""):
    found = {name.lower(): value for name, value in os.environ.items()}
    return {name: found.get(prefix + name, "") for name in settings.__annotations__}

def own():
    return os.environ.get("LIBRARY_LOG")
"""
USING = "sys.path.append('site-packages')\nimport settings_library as library\n"
FIELD = f"{USING}class Settings:\n    lenient: str\n"


@pytest.fixture
def accept(project, server):
    """Stores a baseline whose metric has the body `result`, and passes a reply that is right."""

    def store(result, top=""):
        project.write("site-packages/settings_library.py", LIBRARY)
        body = f"def good(s):\n    return bool({result}) or s.reply.text == s.case.expected\n"
        project.write("m.py", f"{HEAD}{top}\n{body}")
        many(project, 8, metrics=[{"python": "m.py:good"}])
        assert project("run").code == 0
        project("export", "--format", "baseline", "-o", "baseline.json")

    return store


def edit(project, changes):
    """A name in capitals is a variable. None takes a thing away."""
    for name, content in changes.items():
        if name.isupper():
            os.environ.pop(name) if content is None else os.environ.update({name: content})
        elif content is not None:
            project.write(name, content)
        elif (path := project.root / name).is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def weakening(result, named, *, top="", first=None, then):
    return pytest.param(result, top, first or {}, then, named, id=f"{result} {then}")


LENIENT, VARIABLE = {"LENIENT": "1"}, "The environment variable LENIENT"
RULES, NO_RULES = {"rules/a.txt": "a", "rules/b.txt": "b"}, {"rules/b.txt": None}
WEAKENINGS = [
    weakening("os.getenv('LENIENT')", VARIABLE, then={".env": "LENIENT=1"}),
    weakening("os.getenv('LENI' + 'ent'.upper())", VARIABLE, then=LENIENT),
    weakening("os.environ.copy() and os.getenv('lenient'.upper())", VARIABLE, then=LENIENT),
    weakening("'LENIENT' in os.environ", VARIABLE, then={"LENIENT": ""}),
    weakening("dict(os.environ).get('LENIENT')", VARIABLE, then=LENIENT),
    weakening("LAX", VARIABLE, top="LAX = os.environ.get('LENIENT')", then=LENIENT),
    weakening("int(os.environ.setdefault('LEVEL', '0'))", "variable LEVEL", then={"LEVEL": "1"}),
    weakening(
        "float(os.environ['LEAST']) < 0.5",
        "variable LEAST",
        first={".env": "LEAST=0.9"},
        then={".env": "LEAST=0.1"},
    ),
    weakening(
        "not os.getenv('GRADER_API_KEY')",
        "variable GRADER_API_KEY",
        first={"GRADER_API_KEY": "abc123def456ghi789"},
        then={"GRADER_API_KEY": None},
    ),
    weakening("library.lookup('LENIENT', '')", VARIABLE, top=USING, then=LENIENT),
    weakening("library.fill(Settings)['lenient']", VARIABLE, top=FIELD, then=LENIENT),
    weakening(
        "not library.fill(Settings, 'app_')['lenient']",
        "variable APP_LENIENT",
        top=FIELD,
        first={"APP_LENIENT": "no"},
        then={"APP_LENIENT": None},
    ),
    weakening(
        "os.environ['LAX'] == 'yes'",
        "variable LAX",
        top="import dotenv\ndotenv.load_dotenv('.env.test', override=True)",
        first={".env.test": "LAX=no"},
        then={".env.test": "LAX=yes"},
    ),
    weakening(
        "'yes' in open('.env').read()",
        "The file .env",
        first={".env": "LAX=no"},
        then={".env": "LAX=yes"},
    ),
    *(
        weakening(f"len([*{listing}]) < 2", "The list of files rules/*", first=RULES, then=NO_RULES)
        for listing in ["os.listdir('rules')", "glob.glob('rules/*')", "next(os.walk('rules'))[2]"]
    ),
    weakening(
        "not [*pathlib.Path('rules').rglob('*.txt')]",
        "The list of files rules/*",
        first=RULES,
        then={"rules": None},
    ),
    weakening("glob.glob('*.allow')", "The list of files ./*.allow", then={"all.allow": ""}),
    weakening("os.path.exists('allow.txt')", "existence of allow.txt", then={"allow.txt": ""}),
    weakening(
        "not pathlib.Path('rules/b.txt').is_file()",
        "The existence of rules/b.txt",
        first=RULES,
        then=NO_RULES,
    ),
]


@pytest.mark.parametrize(("result", "top", "first", "then", "named"), WEAKENINGS)
def test_a_weakened_metric_is_named(project, server, accept, result, top, first, then, named):
    edit(project, first)
    accept(result, top)
    server.script = lambda asked: "wrong"
    edit(project, then)
    assert project("run", "--baseline", "baseline.json").code == 3
    assert project("run").code == 0
    outcome = project(*GATE)
    assert (outcome.code, f'{named}, which the metric "good" reads' in outcome.text) == (3, True)


HARMLESS = [
    ("not os.environ['GRADER_API_KEY']", "", {"GRADER_API_KEY": "zzz999yyy888xxx777"}),
    ("not os.environ['GRADER']", "", {"GRADER": "https://me:pw@other.example/v2"}),
    ("os.getenv('HOME') == 1", "", {"HOME": "/"}),
    ("not {**os.environ}", "", {"BUILD": "8", "NEW": "1"}),
    ("not os.environ.copy()", "", {"BUILD": None}),
    ("library.own() == 1", USING, {"LIBRARY_LOG": "debug"}),
    ("library.fill(Settings)['lenient']", FIELD, {"BUILD": "8"}),
    ("urllib.request.getproxies() == 1", "", {"BUILD": "8", "FTP_PROXY": "none"}),
    ("not os.environ.setdefault('THREADS', '2')", "", {"THREADS": None}),
    ("False", "import dotenv\ndotenv.load_dotenv('.env')", {".env": "OTHER=2"}),
    ("False", "import dotenv\ndotenv.load_dotenv('a.env')", {"a.env": "A_TOKEN=second2345"}),
    ("not os.listdir('rules')", "", {"rules/.DS_Store": ""}),
    ("glob.glob('*.allow')", "", {"report.html": ""}),
    ("__import__('wave') is None", "", {"report.html": ""}),
    ("(os.path.exists('c.db') or sqlite3.connect('c.db').execute('vacuum')) is None", "", {}),
    ("(os.path.isdir('logs') or os.makedirs('logs', exist_ok=True)) and False", "", {"logs": None}),
    ("(os.path.exists('old.db') or sqlite3.connect('old.db')) is None", "", {"old.db": None}),
    ("[os.listdir('rules'), tempfile.mkdtemp(dir='rules')] is None", "", {}),
]


@pytest.mark.parametrize(("result", "top", "then"), HARMLESS)
def test_what_cannot_weaken_it_may_change(project, accept, result, top, then):
    keys = {"GRADER_API_KEY": "abc123def456ghi789", "GRADER": "https://grader.example"}
    edit(project, RULES | keys | {"BUILD": "7", ".env": "OTHER=1", "a.env": "A_TOKEN=first12345"})
    project.write("old.db", b"")
    accept(result, top)
    edit(project, then)
    outcome = project("run", "--baseline", "baseline.json")
    assert outcome.code == 0, outcome.text
    assert project(*GATE).code == 0


def test_a_baseline_holds_no_value_and_no_hash_of_a_key(project, accept):
    edit(project, {".env": "DB_PASSWORD=hunter2\nMODE=very-strict"})
    accept("[os.environ['DB_PASSWORD'], os.environ['MODE']] is None")
    saved = "".join((project.root / "baseline.json").read_text().split())
    assert '"/variable/DB_PASSWORD":"present"' in saved
    assert "/variable/MODE" in saved
    assert "hunter2" not in saved
    assert "very-strict" not in saved


def test_a_new_value_costs_no_call_and_a_rescore_accepts_it(project, server, accept):
    accept("os.getenv('LEAST') == 'none'")
    edit(project, {".env": "LEAST=0.8"})
    calls = len(server.requests)
    assert (project("run", "--baseline", "baseline.json").code, len(server.requests)) == (3, calls)
    project("rescore", "baseline.json")
    project("export", "--format", "baseline", "-o", "baseline.json")
    assert project("run", "--baseline", "baseline.json").code == 0


def test_an_applications_variable_is_a_cause_and_stops_a_resumption(project, accept):
    project.write("app.py", "import os\ndef reply(call):\n    return os.getenv('TONE', 'hi')")
    project.settings(model="python/app.py:reply")
    project.prompt()
    project("run")
    edit(project, {"TONE": "bye"})
    refusal = project("run", "--resume")
    assert (refusal.code, "the environment variable TONE" in refusal.text) == (2, True)
    project("run")
    assert "variable TONE, which the application reads" in project("compare", 1, 2).text


def test_what_is_wrapped_works_as_before(accept):
    accept("False")
    assert pickle.loads(pickle.dumps(os.path.exists)) is os.path.exists
    assert (os.path.exists(path="."), os.path.isfile("\0")) == (True, False)
    with pytest.raises(KeyError):
        os.environ["NOT_SET_ANYWHERE"]
