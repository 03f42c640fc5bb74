"""Text stays text: in placeholders, in YAML and on the way to the model."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from llmeval.core import yamltext
from llmeval.core.errors import ConfigError
from llmeval.core.jsontext import as_text
from llmeval.core.placeholders import Template

TRICKY = st.lists(st.sampled_from(["<<", ">>", "a", "b", "{", "}", "\\", "$", ":", " ", "\n"])).map(
    "".join
)


@given(TRICKY, TRICKY)
def test_a_value_is_never_read_as_a_template(a, b):
    template = Template("[<<a>>|{b}]", "prompt", braces=True)
    assert template.fill({"a": a, "b": b}) == f"[{a}|{b}]"


@given(st.text(st.characters(exclude_characters="<")))
def test_text_without_placeholders_is_unchanged(text):
    assert Template(text, "prompt").fill({}) == text


@given(st.recursive(st.none() | st.integers() | st.text("ab 0:#"), st.lists, max_leaves=8))
def test_data_formats_read_back(value):
    for style, read in ("json", json.loads), ("json-pretty", json.loads), ("yml", yaml.safe_load):
        assert read(Template(f"<<v:{style}>>", "prompt").fill({"v": value})) == value


@given(st.text("0123456789.+-eE_:xo", min_size=1) | st.sampled_from(["no", "True", "~", "null"]))
def test_a_scalar_in_a_case_prints_back_as_typed(text):
    assert as_text(yamltext.as_typed(yamltext.scalar(text))) == text


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        (r"\<<a>> is <<a>>", "<<a>> is 1"),
        (r"C:\\<<a>>", r"C:\1"),
        ("cout << x >> y; <<16-3=13>> {b} {{", "cout << x >> y; <<16-3=13>> {b} {{"),
        ("<<<a>>>", "<1>"),
        ("<<Größe in cm>>", "2"),
    ],
)
def test_literal_text(text, filled):
    assert Template(text, "prompt").fill({"a": 1, "Größe in cm": 2}) == filled


@pytest.mark.parametrize(
    "value", ["{{7*7}}", "<<expected>>", "${oc.env:HOME}", "file://notes.txt", "${a + b", "???"]
)
def test_a_variable_is_sent_exactly_as_typed(project, server, value):
    project.write("notes.txt", "private")
    project.prompt("${oc.env:HOME} SAY <<x>>", cases=[{"input": {"x": value}, "expected": value}])
    assert project("run", "vars.y=${model}", "prompts.prompt=${x} <<y>> SAY <<x>>").code == 0
    assert project("run").code == 0
    assert [asked.prompt for asked in server.requests] == [
        f"${{x}} openai/gpt-4o-mini SAY {value}",
        f"${{oc.env:HOME}} SAY {value}",
    ]


def test_yaml_values_reach_the_prompt_as_typed(project, server):
    project.write(
        "prompts/p.yaml",
        """
        prompt: <<a>> <<b>> <<c>> <<d>> <<e>> <<f:json>> <<g>>
        vars: {g: 1.50}
        temperature: 0.50
        tests:
          metrics: [{contains: ok}]
          references:
            - input: {a: 007, b: no, c: 1.10, d: 12:30, e: 2024-01-02, f: [1, 1.5, true, null, 1e3]}
        """,
    )
    assert project("run").code == 0
    assert project("run", "vars.g=0.10").code == 0
    first, second = server.requests
    assert first.prompt == '007 no 1.10 12:30 2024-01-02 [1, 1.5, true, null, "1e3"] 1.50'
    assert first.body["temperature"] == 0.5
    assert second.prompt.endswith(" 0.10")


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("a: 1\nb: 2\na: 3", 'line 3: the key "a" appears twice'),
        ("a: b: c", "line 1: not valid YAML"),
        ("a:\n\t- b", "line 2: not valid YAML"),
        ("input: {a:\xa04}", "line 1: has a no-break space"),
        ("a: {{name}}", "a key must be text"),
        ("a: !!python/object:os.system x", "tag"),
        ("a: 1\n---\nb: 2", "several YAML documents"),
        ("[" * 5000, "nest"),
        (b"a: caf\xe9", "Save it as UTF-8"),
        (
            "\n".join(
                ["a0: &a0 [x, x]"] + [f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 60)]
            ),
            "aliases expand to more than",
        ),
    ],
)
def test_bad_yaml_is_explained(source, complaint):
    with pytest.raises(ConfigError, match=complaint):
        yamltext.load(source, "file.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_as_windows_saves_it(encoding):
    source = "base: &b {x: é}\r\nown:\r\n  <<: *b\r\n  y: |\r\n    one\r\n    two\r\n"
    assert yamltext.load(source.encode(encoding), "f")["own"] == {"x": "é", "y": "one\ntwo\n"}


def test_a_reply_is_shown_literally(project):
    replies = ["[/end]", "<b>hi</b>", "a|b", "\x1b[31mred"]
    project.prompt(cases=[{"input": {"x": reply}, "expected": "other"} for reply in replies])
    screen, out = project("run").out, project("report").out
    assert all(reply in out for reply in replies[:3])
    assert replies[0] in screen
    assert "\x1b" not in screen + out
    assert "[31mred" in out


def test_half_a_character_in_a_reply_loses_nothing(project, server):
    server.script = lambda asked: "cut \ud83d"
    project.prompt(metrics=[{"contains": "cut"}])
    assert project("run").code == 0
    assert project.rows()[0]["output"] == "cut ?"


def test_japanese_on_a_cp1252_console(project, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    project.prompt(cases=[{"input": {"x": "こんにちは"}, "expected": "さようなら"}])
    for command, code in (["run"], 1), (["report"], 1), (["run", "--dry-run"], 0), (["export"], 0):
        ran = project.process(*command, errors="replace")
        assert (ran.code, "Traceback" in ran.err) == (code, False)
