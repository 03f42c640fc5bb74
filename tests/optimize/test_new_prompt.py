"""The file that `optimize` writes runs as it was tested, whatever text is in it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmeval.core.placeholders import Template
from tests.helpers.optimizing import REWRITER, has_examples, optimize, rows, task
from tests.helpers.project import KEY

TRICKY = [
    *("<<expected>>", "<<x:nope>>", "\\<<x>>", "${oc.env:HOME}", "${", "{x} {{x}} }", "{expected}"),
    *("a\ndefaults:\n  - /other", "\n# @package _global_\n", "a: b # c", "\x00\x1b\x85\u2028\xa0"),
    *("  lead\n\ttab\n\n", "\r\n", "???", "'\"", "é 日本 🙂"),
]


def runs_as_tested(project, server, found):
    tested = [json.dumps(asked.body) for asked in server.requests][-found["test_cases"] :]
    server.requests.clear()
    assert project("run", f"prompts={found['prompt']}").code == 0
    assert set(tested) <= {json.dumps(asked.body) for asked in server.requests}


@pytest.mark.parametrize("keys", [{}, {"variables": ["x"]}])
@pytest.mark.parametrize("text", TRICKY)
def test_a_cases_text_stays_text(project, server, text, keys):
    cases = rows(30, tagged=True)
    for row in cases[::3]:
        row |= {"x": f"{row['x']} {text}.", "expected": f"{row['x']} {text}.".upper()}
    task(project, server, cases, **keys)
    code, found = optimize(project, "concurrency=1")
    if text in ("\\<<x>>", "{expected}"):  # a prompt cannot hold these
        assert (code, "No examples were searched" in found["notes"][-1]) == (3, True)
        return
    shown = {turn["content"] for turn in server.requests[-1].turns[1:-1]}
    assert shown and shown <= {row[key] for row in cases[::3] for key in ("x", "expected")}
    runs_as_tested(project, server, found)


def test_a_models_text_stays_text(project, server):
    text = "capitals ${oc.env:HOME} {a}\ntests:\n  skip: true\n---\n- *b &c"
    task(project, server, rewrite=lambda asked: f"Sure!\n```\n{text}\n```")
    _, found = optimize(
        project, "--search", "instructions", "--rewriter", REWRITER, "concurrency=1"
    )
    runs_as_tested(project, server, found)
    assert server.requests[-1].turns[0]["content"] == text


def test_shared_variables_stay_placeholders_and_no_secret_is_written(project, server):
    cases = [r | {"x": r["x"] + KEY} if n % 2 else r for n, r in enumerate(rows(60, True)[::3])]
    task(project, server, cases + [row for row in rows(60, True) if row["tags"] != "train"])
    project.prompt("<<tone>>:<<x>>", cases=[], dataset="d.jsonl", vars={"tone": "warm"})
    server.script = lambda asked: asked.prompt[5:].upper() if has_examples(asked) else "?"
    _, found = optimize(project)
    written = (project.root / found["file"]).read_text()
    assert written.count("<<tone>>") == found["examples"] + 1
    assert KEY not in written


def test_the_rest_of_the_file_is_kept_as_typed(project, server):
    task(project, server)
    (project.root / "prompts/p.yaml").unlink()
    project.write("prompts/parts/ask.yaml", "prompt: <<x>>\n")
    project.write("prompts/support/tests/t.yaml", "metrics: [exact_match]\ndataset: d.jsonl\n")
    old = """\
        # A note.
        defaults: [tests/t, /prompts/parts/ask@_here_]
        name: Shout
        temperature: 0.50
        vars: {a: 007, b: no, c: 12:30, d: "1.0", e: null}
        """
    project.write("prompts/support/p.yml", old)
    project.write("prompts/support/p_optimized.yml", "prompt: mine\n")
    _, found = optimize(project, "prompts=support/p", "concurrency=1")
    assert found["file"] == "prompts/support/p_optimized_2.yaml"
    written = (project.root / found["file"]).read_text()
    assert written.startswith("# A note.\n") and "007" in written and "Shout" not in written
    runs_as_tested(project, server, found)


def test_a_gates_cases_are_not_made_examples(project, server):
    cases = [row | {"tags": ["safety"] if n % 2 else []} for n, row in enumerate(rows())]
    task(project, server, cases, gates=[{"tags": ["safety"], "min_pass_rate": 1}])
    assert not any("gate" in note for note in optimize(project)[1]["notes"])
    project("run", "prompts=p_optimized")
    assert project.variants()[0]["gates"][0]["cases"] == 30


def test_a_broken_case_under_a_gate_is_named(project, server):
    cases = rows(60, tagged=True)
    cases[2] |= {"id": "unsafe", "expected": cases[2]["x"], "tags": ["test", "safety"]}
    task(project, server, cases, gates=[{"tags": ["safety"], "min_pass_rate": 1}])
    assert "breaks cases that a gate covers: unsafe." in project("optimize").text


PIECES = st.lists(st.sampled_from([*"<>{}\\:a ", "<<", ">>", "<<a>>", "<<b>>", "{a}"]), max_size=8)


@given(PIECES.map("".join), st.booleans())
def test_a_filled_value_is_never_a_placeholder(value, braces):
    template = Template("<<a>> and <<b>>, <<<a>>>", "", braces=braces)
    filled = template.partly_filled({"a": value})
    assert filled or "\\" in value
    if filled:
        assert filled.names == {"b"}
        assert filled.fill({"b": "B"}) == template.fill({"a": value, "b": "B"})
