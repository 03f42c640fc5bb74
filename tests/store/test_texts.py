"""A long text is stored once, and reads back whole."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmeval.store.texts import LONG, Packer, unpack

PARTS = ["a" * LONG, "b\n" * LONG, "é" * (LONG + 1)]
TEXTS = st.lists(st.sampled_from([*PARTS, "", "x", "$text", '"']), max_size=4).map("".join)
DATA = st.recursive(
    TEXTS | st.integers() | st.none(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["$text", "data", "k"]), inner, max_size=2)
    ),
)


@given(DATA, st.permutations(PARTS))
def test_any_data_reads_back_as_it_was(data, parts):
    packer = Packer([{"content": f"{parts[0]}<<q>>{parts[1]}"}])
    packed = json.loads(packer.pack_json(json.dumps(data), {"q": parts[2]}))
    assert unpack(packed, packer.take_new().__getitem__) == data


POLICY = " ".join(f"{random.Random(n).random():.8f}" for n in range(1820))  # 20 kB


@pytest.mark.parametrize(
    "keys",
    [
        {"messages": [{"role": "system", "content": POLICY}]},
        {"text": f"<<x>> {POLICY} SAY <<x>>"},
        {"text": "<<policy>> SAY <<x>>", "vars": {"policy": POLICY}},
        {"text": "<<column>> SAY <<x>>"},
    ],
    ids=["system", "template", "shared variable", "column"],
)
def test_cases_and_runs_share_a_long_prompt(project, keys):
    column = {"column": POLICY} if "<<column>>" in keys.get("text", "") else {}
    project.write("d.jsonl", [{"x": f"w{n}", "expected": f"w{n}"} | column for n in range(200)])
    project.prompt(cases=[], dataset="d.jsonl", **keys)
    assert [project("run").code for _ in range(2)] == [0, 0]
    project("export", "--format", "baseline", "-o", "baseline.json")
    project("delete", "1")
    for name in ".llmeval/results.db", "baseline.json":
        assert (project.root / name).stat().st_size < 500_000  # the prompts are 4 MB
    assert all(POLICY in row["messages"][0]["content"] for row in project.rows())
    assert project("run", "--baseline", "baseline.json").code == 0
    assert project("rescore", "baseline.json").code == 0
    assert POLICY in project.rows()[-1]["messages"][0]["content"]
