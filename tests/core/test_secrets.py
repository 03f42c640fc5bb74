"""A secret is known by where it came from, and a word that merely stands in .env is none."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

import llmeval
from llmeval.core import secrets
from tests.helpers.standin import error

REPORTS = [["report", "--format", name] for name in ("terminal", "md", "html", "junit", "json")]
EXPORTS = [["export", "--format", name] for name in ("jsonl", "csv", "baseline")]


def everything(project, *arguments):
    """All that a run prints and stores, and every report of it."""
    ran = project("run", *arguments)
    assert ran.code != 2, ran.err
    texts = [ran.text] + [project(*command).text for command in (*REPORTS, *EXPORTS, ["runs"])]
    files = [path for path in project.root.glob(".llmeval/*") if path.is_file()]
    return "\n".join(texts + [path.read_bytes().decode(errors="replace") for path in files])


def raising(project, expression):
    """An application and a metric that each raise with `expression` of the variable's value, v."""
    project.write(
        "app.py",
        f"""
        import json, os, urllib.parse

        def answer(call):
            return "fine" if call.input["x"] == "metric" else fail(call)

        def fail(_):
            v = os.environ[os.environ["WHICH"][1:]]
            problem = RuntimeError("refused: " + {expression})
            raise problem
        """,
    )
    project.settings(model="python/app.py:answer")
    cases = [{"input": {"x": x}} for x in ("application", "metric")]
    project.prompt(metrics=[{"python": "app.py:fail"}], cases=cases)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AZURE_OPENAI_KEY", "5f2b8c1d9e7a4b3c8d6e0f1a2b3c4d5e"),
        ("DB_PASSWORD", "zq7"),
        ("DOOR", "marzipan"),
        ("DOOR", "48151623"),
        ("GITHUB_PAT", "quince tart"),
        ("BLOB", "/k3Jd8sLq0Zx7Vb2Nm5+Tg=="),
    ],
)
@pytest.mark.parametrize("source", [".env", "environment"])
def test_an_exception_loses_a_value_whatever_its_name(project, source, name, value):
    os.environ["WHICH"] = f"${name}"
    if source == ".env":
        project.write(".env", f"{name}='{value}'")
    else:
        value = value[:-1] + "9"  # not yet remembered
        os.environ[name] = value
    raising(project, "v")
    seen = everything(project)
    assert value not in seen
    assert all("refused: [secret]" in row["error"] for row in project.rows())


@pytest.mark.parametrize(
    "expression",
    [
        "json.dumps({'a': v})",
        "json.dumps(json.dumps(v))",
        "repr(v)",
        "repr(v.encode())",
        "urllib.parse.quote('pw=' + v)",
        "urllib.parse.urlencode({'a': v})",
        "repr('a\\n' + v)",
        "f'scott/{v}@db'",
    ],
)
def test_an_exception_loses_a_value_however_it_is_spelt(project, expression):
    os.environ.update(WHICH="$DOOR", DOOR='wombat "é\\ &wombat')
    raising(project, expression)
    assert "wombat" not in everything(project)


@pytest.mark.parametrize(
    "value", ["postgres://me:numb@t@db/main", "Server=db;Pwd=numb@t;", "https://h/?sig=numb%40t"]
)
def test_an_exception_loses_the_password_within_a_value(project, value):
    os.environ.update(WHICH="$DOOR", DOOR=value)
    raising(project, "'numb' + '@t'")
    assert "numb@t" not in everything(project)


def test_an_error_on_import_loses_a_value_too(project):
    project.write(".env", "DOOR=nougatine")
    project.write("app.py", "import os\nraise ValueError(os.environ['DOOR'])")
    project.prompt()
    assert "ValueError: [secret]" in project("run", "model=python/app.py:answer").err


ORDINARY = "APP_ENV=production\nLLM=openai/gpt-4o-mini\nCITY=Copenhagen\nLIMIT=500\nPASSWORD=tiger"


def test_words_that_are_also_in_dotenv_stay_as_they_are(project, server):
    project.write(".env", ORDINARY)
    said = f"production openai/gpt-4o-mini Copenhagen 500 tiger {os.environ['PATH']}"
    cases = [{"input": {"x": said}, "expected": "Copenhagen"}]
    project.prompt("<<city>> SAY <<x>>", cases=cases, name="production")
    project("run", "vars.city=Copenhagen,Oslo", "extra.extra_headers.X-City=${oc.env:CITY}")
    row = project.rows()[0]
    assert (row["output"], row["input"]["x"], row["model"]) == (said, said, "openai/gpt-4o-mini")
    assert row["variant"] == "production vars.city=Copenhagen"
    assert "[secret]" not in json.dumps(row["scores"])
    assert project("rescore").code == 1
    assert '"Copenhagen"' in project("run", "temperature=Copenhagen").err


def test_model_names_and_paths_stay_in_an_error(project, server):
    project.write(".env", ORDINARY)
    said = f"no openai/gpt-4o-mini in {os.getcwd()}/production/production.yaml after 500 ms"
    server.script = lambda asked: error(400, said)
    project.prompt()
    project("run")
    assert said in project.rows()[0]["error"]


def test_a_token_in_a_reply_is_masked_whatever_its_name(project):
    project.write(".env", "HOOK=Zk81mQ0pLx7Rt3Vw")
    project.write("app.py", "import os\ndef answer(call): return os.environ['HOOK']")
    project.prompt()
    assert "Zk81mQ0pLx7Rt3Vw" not in everything(project, "model=python/app.py:answer")


JUDGE = {"model": "openai/gpt-4o", "extra": {"extra_headers": {"X-A": "WORD"}}}


@pytest.mark.parametrize(
    ("settings", "arguments"),
    [
        ({"extra": {"extra_headers": {"X-AuthToken": "WORD"}}}, []),
        ({"extra": {"headers": {"X-Team": "WORD"}}}, []),
        ({"extra": {"user": "${oc.env:MINE}"}}, []),
        ({"mine": "${oc.env:MINE}", "extra": {"user": "id ${mine}"}}, []),
        ({"api_base": "http://HOST/${oc.env:MINE}/v1"}, []),
        ({"api_base": "http://HOST/v1?access_token=WORD&b=WORD"}, []),
        ({"api_base": "http://me:a@WORD@HOST/v1"}, []),
        ({"api_base": "http://WORD:x@HOST/v1"}, []),
        ({"judge_model": JUDGE}, []),
        ({}, ["extra.extra_headers.X-Team=WORD"]),
        ({}, ["extra.extra_headers.X-Team=WORD,WORDs"]),
        ({}, ["+extra.headers={X-Team:WORD}"]),
        ({}, ["extra={extra_headers:{X-Team:'WORD'}}"]),
        ({}, ["judge_model={model:openai/a,api_key:WORD}"]),
        ({}, ["judge_model.model=openai/a", "judge_model.extra.headers.X=WORD"]),
        ({}, ["api_base=http://me:a@WORD@HOST/v1"]),
        ({}, ["api_base='http://HOST/v1?sig=WORD'"]),
        ({"mine": "a", "extra": {"headers": {"X": "Bearer ${mine}"}}}, ["mine=WORD"]),
    ],
)
def test_headers_and_urls_are_masked_whatever_the_name(project, server, settings, arguments):
    def filled(data):
        text = json.dumps(data).replace("HOST", f"127.0.0.1:{server.port}")
        return json.loads(text.replace("WORD", "persimmon"))

    os.environ["MINE"] = "persimmon"
    project.settings(**filled(settings))
    project.prompt()
    assert "persimmon" not in everything(project, *filled(arguments))
    assert "[secret]" not in str([(asked.path, asked.headers) for asked in server.requests])


def test_a_header_on_a_judge_is_masked(project):
    project.prompt(metrics=[{"judge": JUDGE | {"criteria": "safety", "pass_at": 3}}])
    assert '"X-A":"WORD"' not in everything(project)


@pytest.mark.parametrize(
    "override",
    ["api_base=me:pa/ss#damson@localhost", "api_key=[damson]", "extra=[{headers:damson}]"],
)
def test_a_bad_setting_is_quoted_without_its_secret(project, override):
    project.prompt()
    ran = project("run", override)
    assert (ran.code, "damson" in ran.err, "[secret]" in ran.err) == (2, False, True)


@pytest.mark.parametrize(
    "url",
    [
        "http://[::1]:8000/v1",
        "https://example.com/run/@cf/model",
        "https://me:${oc.env:PW}@example.com/v1?key=${oc.env:KEY}",
    ],
)
def test_a_url_without_a_secret_is_unchanged(url):
    assert secrets.masked_url(url) == url


@given(st.text("ab1@:/#%", max_size=8) | st.text("ab1:/?#%", max_size=8))
def test_no_part_of_a_password_stays_in_a_url(middle):
    masked = secrets.masked_url(f"https://me:Q{middle}Q@h/v1")
    assert masked == "https://[secret]@h/v1"


@given(st.text('n"\\u0,:{é\n', max_size=4), st.text('"\\\n\0é', max_size=3), st.booleans())
def test_redacted_json_stays_valid(edge, before, ascii_only):
    token = f"{edge}0aK93mZq81LxP{edge}".strip()
    secrets.remember(token, "ANY")
    data = {"whole": before + token, "cut": before + token[1:], "number": 1}
    found = json.loads(secrets.redact(json.dumps(data, ensure_ascii=ascii_only)))
    assert (token in found["whole"], found["number"]) == (False, 1)


def test_each_run_has_its_own_projects_dotenv(project):
    def reply(folder, dotenv):
        if dotenv is not None:
            project.write(f"{folder}/.env", dotenv)
        project.write(f"{folder}/llmeval.yaml", (project.root / "llmeval.yaml").read_text())
        project.write(f"{folder}/prompts/p.yaml", (project.root / "prompts/p.yaml").read_text())
        llmeval.run(path=folder)
        return project.rows("--path", folder)[0]["output"]

    project.settings(vars={"a": "${oc.env:A,-}", "b": "${oc.env:B,-}"})
    project.prompt("SAY <<a>> <<b>> <<x>>")
    assert reply("one", "A=a1\nB=b1") == "a1 b1 hi"
    assert reply("two", "A=a2${B}") == "a2 - hi"
    assert reply("two", "A=a3") == "a3 - hi"
    assert reply("bare", None) == "- - hi"
    assert reply("one", None) == "a1 b1 hi"
    os.environ["A"] = "a1"
    assert reply("two", None) == "a1 - hi"


def test_a_short_number_is_masked_unless_its_name_is_a_quantitys(project):
    project.write(".env", "DOOR=4821\nDB_PORT=5432\n")
    project.write("app.py", "def answer(call):\n    raise ValueError('4821 refused on 5432')")
    project.prompt()
    project("run", "model=python/app.py:answer")
    assert "[secret] refused on 5432" in project.rows()[0]["error"]
