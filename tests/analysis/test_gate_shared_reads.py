"""A metric that shares its settings with the application answers for its own, and no others."""

import importlib
import os
import sys

import pytest

import llmeval
from tests.helpers.project import MODEL, many

GATE = "run", "--baseline", "baseline.json"
HEAD = "import functools, glob, os, pathlib, sys, threading\nsys.path.append('site-packages')\n"

# What pydantic-settings, python-decouple and Dynaconf do. The folder makes it an installed package.
LIBRARY = """
import functools, os, types, dotenv

def fill(settings, file=".env"):
    found = dict(os.environ)
    if os.path.isfile(file):
        found = dotenv.dotenv_values(file) | found
    return types.SimpleNamespace(**{n: found.get(n.upper()) for n in settings.__annotations__})

def prefixed(prefix):
    own = {k: v for k, v in os.environ.items() if k.startswith(prefix + "_")}
    return {k.removeprefix(prefix + "_").lower(): v for k, v in own.items()}

def optional(file):
    return open(file).read() if os.path.isfile(file) else ""

def lazy(file):
    return functools.cache(lambda: open(file).read())
"""
SETTINGS = "import shared_library as library\nclass Settings:\n    least: str\n    tone: str\n"
CONSTANTS = "LEAST = os.getenv('LEAST')\nTONE = os.getenv('TONE')\n"
LOAD = "@functools.cache\ndef load(name):\n    return pathlib.Path(name).read_text()\n"


@pytest.fixture
def accept(project):
    """Stores a baseline. The application and the metric each evaluate an expression."""

    def store(config, app, metric, **keys):
        project.write("site-packages/shared_library.py", LIBRARY)
        project.write("config.py", HEAD + config)
        top = f"{HEAD}import config\n"
        project.write("app.py", f"{top}def reply(call):\n    {app}\n    return 'hi'\n")
        project.write("m.py", f"{top}def good(s):\n    {metric}\n    return True\n")
        project.settings(model="python/app.py:reply")
        many(project, 8, **{"metrics": [{"python": "m.py:good"}]} | keys)
        assert project("run").code == 0
        project("export", "--format", "baseline", "-o", "baseline.json")

    yield store
    sys.modules.pop("shared_library", None)
    sys.modules.pop("knobs", None)


def refuses(project, named):
    outcome = project(*GATE)
    return outcome.code == 3 and f'{named}, which the metric "good" reads' in outcome.text


FIELDS = "config.get().tone", "config.get().least"
SHARED_VARIABLES = {
    "constants": (CONSTANTS, "config.TONE", "config.LEAST"),
    "after load_dotenv": (
        f"import dotenv\ndotenv.load_dotenv('.env')\n{CONSTANTS}",
        *("config.TONE", "config.LEAST"),
    ),
    "an object": (f"{SETTINGS}S = library.fill(Settings)", "config.S.tone", "config.S.least"),
    "a cache": (f"{SETTINGS}@functools.cache\ndef get(): return library.fill(Settings)", *FIELDS),
    "a wrapped function": (
        f"{SETTINGS}def make(): return library.fill(Settings)\nget = functools.cache(make)",
        *FIELDS,
    ),
    "a global": (
        f"{SETTINGS}S = None\ndef get():\n global S\n S = S or library.fill(Settings)\n return S",
        *FIELDS,
    ),
    "each call": (f"{SETTINGS}def get(): return library.fill(Settings)", *FIELDS),
    "by name": (
        "@functools.cache\ndef get(name): return os.getenv(name)",
        *("config.get('TONE'), config.get('LEAST')", "config.get('LEAST')"),
    ),
}


@pytest.mark.parametrize("code", SHARED_VARIABLES.values(), ids=SHARED_VARIABLES)
def test_of_shared_variables_only_the_metrics_count(project, accept, code):
    os.environ.update(LEAST="0.9", TONE="dry")
    accept(*code)
    os.environ["TONE"] = "warm"
    assert project(*GATE).code == 0
    del os.environ["LEAST"]
    assert refuses(project, "variable LEAST")


@pytest.mark.parametrize(
    "metric",
    ["'{s.least}'.format(s=config.S)", "config.S.tone, '{0.least}'.format(config.S)"],
)
def test_every_field_counts_of_settings_that_are_handed_on_whole(project, accept, metric):
    os.environ["LEAST"] = "0.9"
    accept(SHARED_VARIABLES["an object"][0], "None", metric)
    os.environ["LEAST"] = "0.1"
    assert refuses(project, "variable LEAST")


def test_a_file_that_a_library_no_longer_finds_counts(project, accept):
    project.write("rules.toml", "strict")
    accept(SETTINGS, "None", "config.library.optional('rules.toml')")
    (project.root / "rules.toml").unlink()
    assert refuses(project, "existence of rules.toml")


SHARED_FILES = {
    "constants": (
        "def load(name): return open(name).read()\nA = load('tone.txt')\nB = load('rules/a.txt')",
        *("config.A", "config.B"),
    ),
    "by name": (
        LOAD,
        *("config.load('tone.txt'), config.load('rules/a.txt')", "config.load('rules/a.txt')"),
    ),
    "by a computed name": (
        LOAD,
        "config.load('tone.txt'), [*map(config.load, glob.glob('rules/*'))]",
        "[*map(config.load, glob.glob('rules/*'))]",
    ),
    "on first use": (
        "import shared_library\nrules = shared_library.lazy('rules/a.txt')",
        *("open('tone.txt').close(), config.rules()", "config.rules()"),
    ),
}


@pytest.mark.parametrize("code", SHARED_FILES.values(), ids=SHARED_FILES)
def test_of_shared_files_only_the_metrics_count(project, accept, code):
    project.write("tone.txt", "dry")
    project.write("rules/a.txt", "strict")
    accept(*code)
    project.write("tone.txt", "warm")
    assert project(*GATE).code == 0
    project.write("rules/a.txt", "lax")
    assert refuses(project, "file rules/a.txt")


def test_a_file_that_a_package_reads_on_import_counts(project, accept):
    project.write("site-packages/eager_package.py", "with open('rules.txt') as f: RULES = f.read()")
    project.write("rules.txt", "strict")
    accept("import eager_package\nRULES = eager_package.RULES", "None", "config.RULES")
    del sys.modules["eager_package"]
    project.write("rules.txt", "lax")
    assert refuses(project, "file rules.txt")


@pytest.mark.parametrize(
    "metric",
    [
        "[v for k, v in os.environ.items() if k.startswith('MY_')]",
        "config.library.prefixed('MY').get('least')",
    ],
)
def test_a_variable_found_by_its_prefix_counts(project, accept, metric):
    os.environ["MY_LEAST"] = "0.9"
    accept(SETTINGS, "None", metric)
    os.environ["MY_LEAST"] = "0.1"
    assert refuses(project, "variable MY_LEAST")


@pytest.mark.parametrize(
    "config",
    [
        "import dotenv\ndotenv.load_dotenv('up/.env')\ndef least(): return os.getenv('LEAST')",
        f"{SETTINGS}def least(): return library.fill(Settings, 'up/.env').least",
    ],
)
def test_a_value_is_the_same_from_a_dotenv_file_and_from_the_environment(project, accept, config):
    project.write("up/.env", "LEAST=0.9\nTONE=dry")
    accept(config, "None", "config.least()")

    def gate(**variables):
        """In a process of its own, since `load_dotenv` leaves its variables behind."""
        clean = {k: v for k, v in os.environ.items() if k not in ("LEAST", "TONE")}
        return project.process(*GATE, env=clean | variables).code

    project.write("up/.env", "LEAST=0.9\nTONE=warm")
    assert gate() == 0
    (project.root / "up/.env").unlink()
    assert (gate(LEAST="0.9"), gate()) == (0, 3)


def test_a_module_that_the_host_imported_first_counts_by_what_it_names(project, accept):
    os.environ.update(LEAST="0.9", TONE="dry")
    project.write("rules.txt", "strict")
    config = f"{CONSTANTS}RULES = pathlib.Path('rules.txt').read_text()"
    project.write("config.py", HEAD + config)
    sys.path.insert(0, str(project.root))
    try:
        importlib.import_module("config")
        accept(config, "config.TONE", "config.LEAST, config.RULES")
        os.environ["TONE"] = "warm"
        assert project(*GATE).code == 0
        os.environ["LEAST"] = "0.1"
        project.write("rules.txt", "lax")
        assert refuses(project, "variable LEAST")
        assert refuses(project, "file rules.txt")
    finally:
        sys.modules.pop("config", None)
        sys.path.remove(str(project.root))


@pytest.mark.parametrize("definition", ["def good(s): return", "good = lambda s:"])
def test_a_function_given_as_an_object_counts_what_its_modules_name(project, definition):
    project.write("least_config.py", HEAD + CONSTANTS)
    project.write("least_metric.py", f"import least_config\n{definition} not least_config.LEAST")

    def run():
        """As a new process would."""
        try:
            metrics = [importlib.import_module("least_metric").good]
            options = {"prompts": "SAY hi", "dataset": [{"x": 1}], "project": project.root}
            llmeval.run_experiment(models=MODEL, metrics=metrics, **options)
        finally:
            del sys.modules["least_config"], sys.modules["least_metric"]

    sys.path.insert(0, str(project.root))
    run()
    os.environ["TONE"] = "warm"
    run()
    os.environ["LEAST"] = ""
    run()
    sys.path.remove(str(project.root))
    if "def" in definition:  # a lambda is taken to use all of a module
        assert project("compare", 1, 2, "--fail-on-regression").code == 0
    outcome = project("compare", 1, 3, "--fail-on-regression")
    assert (outcome.code, "variable LEAST" in outcome.text) == (3, True)


def test_the_applications_thread_does_not_read_for_a_metric_that_runs_meanwhile(project, accept):
    project.write("tone.txt", "dry")
    events = "import types\nE = types.SimpleNamespace(go=threading.Event(), done=threading.Event())"
    project.write("site-packages/shared_events.py", f"import threading\n{events}")
    work = "lambda: (config.E.go.wait(60), open('tone.txt').close(), config.E.done.set())"
    start = f"threading.Thread(target={work}).start()"
    accept("from shared_events import E", start, "config.E.go.set(), config.E.done.wait(60)")
    project.write("tone.txt", "warm")
    assert project(*GATE).code == 0


def test_what_the_application_writes_is_an_output_unless_it_was_an_input(project, accept):
    path = "pathlib.Path(f'{%s.case.input[\"x\"]}.out')"
    write, read = f"{path % 'call'}.write_text(os.urandom(8).hex())", f"{path % 's'}.read_text()"
    project.write("rules.txt", "strict")
    accept("", write, f"{read}, open('rules.txt').close()")
    assert project(*GATE).code == 0
    lax = "def reply(call):\n    pathlib.Path('rules.txt').write_text('lax')\n    return 'hi'"
    project.write("app.py", HEAD + lax)
    assert refuses(project, "file rules.txt")


def test_two_metrics_that_go_through_the_environment_are_not_held_to_each_other(project, accept):
    os.environ["LEAST"] = "0.9"
    metrics = [{"python": "m.py:good"}, {"code": "import os\nresult = bool(os.environ.copy())"}]
    accept(SETTINGS, "None", "config.library.fill(config.Settings).least", metrics=metrics)
    assert project(*GATE).code == 0


def test_what_a_python_rule_reads_counts(project, accept):
    rule = {"code": "import os\nresult = num_passes >= int(os.getenv('LEAST', 1))"}
    accept("", "None", "None", tests={"metrics_rollup": rule})
    assert project(*GATE).code == 0
    os.environ["LEAST"] = "0"
    outcome = project(*GATE)
    assert (outcome.code, "LEAST, which the Python rule reads" in outcome.text) == (3, True)


def test_only_the_applications_own_settings_stop_a_resumption(project, accept):
    os.environ.update(LEAST="0.9", TONE="dry")
    accept(*SHARED_VARIABLES["a cache"])
    os.environ["LEAST"] = "0.8"
    assert project("run", "--resume").code == 0
    os.environ["TONE"] = "warm"
    refusal = project("run", "--resume")
    assert (refusal.code, "variable TONE" in refusal.text) == (2, True)


NEWLY_SET = {
    "a field": ("TONE", *SHARED_VARIABLES["an object"][:2]),
    "a field, on first use": ("tone", *SHARED_VARIABLES["a cache"][:2]),
    "a prefix": ("APP_TONE", "", "[name for name in os.environ if name.startswith('APP_')]"),
}


@pytest.mark.parametrize(("name", "config", "app"), NEWLY_SET.values(), ids=NEWLY_SET)
@pytest.mark.parametrize("in_file", [False, True])
def test_a_setting_that_had_its_default_stops_a_resumption(
    project, accept, name, config, app, in_file
):
    accept(config, app, "None")
    os.environ["UNRELATED"] = "warm"
    assert project("run", "--resume").code == 0
    if in_file:
        project.write(".env", f"{name}=warm")
    else:
        os.environ[name] = "warm"
    refusal = project("run", "--resume")
    assert (refusal.code, "the environment, which the application" in refusal.text) == (2, True)


def test_a_new_setting_of_the_applications_alone_passes_the_gate(project, accept):
    accept(*SHARED_VARIABLES["an object"])
    os.environ["TONE"] = "warm"
    assert project(*GATE).code == 0


# Dynaconf declares no fields, loads on first use, and has its own name as the default prefix.
KNOBS = """
import functools, os
class Knobs:
    def __init__(self, prefix="KNOBS"):
        self._prefix = prefix
    @functools.cached_property
    def _loaded(self):
        return dict(os.environ)
    def __getattr__(self, name):
        return self._loaded.get(f"{self._prefix}_{name.upper()}")
"""


@pytest.mark.parametrize("making", ["Knobs()", "Knobs('APP')", "Knobs('APP'); S.any"])
@pytest.mark.parametrize("was_set", [True, False])
def test_settings_without_declared_fields_count(project, accept, making, was_set):
    prefix = "APP" if "APP" in making else "KNOBS"
    project.write("site-packages/knobs.py", KNOBS)
    if was_set:
        os.environ.update({f"{prefix}_LEAST": "0.9", f"{prefix}_TONE": "dry"})
    accept(f"from knobs import Knobs\nS = {making}", "config.S.tone", "config.S.least")
    os.environ[f"{prefix}_TONE"] = "warm"
    assert project(*GATE).code == 0
    os.environ[f"{prefix}_LEAST"] = "0.1"
    assert refuses(project, f"variable {prefix}_LEAST")


def test_a_setting_that_is_new_in_another_dotenv_file_stops_a_resumption(project, accept):
    project.write("local.env", "UNRELATED=1")
    accept(f"{SETTINGS}S = library.fill(Settings, 'local.env')", "config.S.tone", "None")
    assert project("run", "--resume").code == 0
    project.write("local.env", "TONE=warm")
    assert project("run", "--resume").code == 2


def test_a_dotenv_file_that_is_loaded_late_stops_no_resumption(project, accept):
    project.write("local.env", "APP_TONE=dry")
    app = "config.dotenv.load_dotenv('local.env'), config.ALL, config.PREFIX"
    accept("import dotenv\nALL, PREFIX = dict(os.environ), 'APP'", app, "None")
    del os.environ["APP_TONE"]
    assert project.process("run", "--resume").code == 0


def test_what_a_library_sets_for_itself_stops_no_resumption(project, accept):
    os.environ["DOTENV_WORKER"] = "1"
    accept("import dotenv\nALL = dict(os.environ), dotenv", "config.ALL", "None")
    del os.environ["DOTENV_WORKER"]
    assert project("run", "--resume").code == 0
