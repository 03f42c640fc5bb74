"""Other tools' spellings get llmeval's in a message, and every spelling that is given runs."""

import re

import pytest
import yaml

import llmeval
from llmeval.core.other_tools import METRICS
from tests.test_docs import text, write_files

TABLES = re.findall(
    r"^\| .* \| Metric \| Note \|\n\|[-|]+\n((?:\|.*\n)+)", text("from-other-tools"), re.M
)
IN_DOCS = dict(re.findall(r"^\| `([^`]+)`[^|]*\| `([^`]+)`", "".join(TABLES), re.M))


def test_the_pages_example_runs(project, server):
    write_files(project, "from-other-tools")
    assert project("run", "judge_model=openai/judge").code in (0, 1)
    assert len(project.rows()[0]["scores"]) == 2


def test_the_page_and_the_messages_agree():
    theirs = {name.removesuffix("Metric"): ours for name, ours in IN_DOCS.items()}
    shared = theirs.keys() & METRICS.keys()
    assert len(shared) > 25
    assert {name: theirs[name] for name in shared} == {name: METRICS[name] for name in shared}


@pytest.mark.parametrize("spelling", sorted({*METRICS.values(), *IN_DOCS.values()}))
def test_our_spelling_gives_a_verdict(project, spelling):
    project.write("metrics.py", "def FUNCTION(sample):\n    return True\n")
    project.write("embed.py", "def embed(text):\n    return [1.0, 0.0]\n")
    spelling = spelling.replace("openai/NAME", "python/embed.py:embed")
    (result,) = llmeval.run_experiment(
        models=lambda call: llmeval.Reply("TEXT", context=["A text."], steps=[], cost=0),
        prompts="Say it.",
        dataset=[{"expected": "TEXT", "goal": "Hear it."}],
        metrics=[yaml.safe_load(re.sub("SECONDS|DOLLARS", "5", spelling))],
        n_tries=1,
        judge_model="openai/judge",
    )
    assert [score.status in ("pass", "fail") for score in result.scores.values()] == [True]


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"metrics": [{"icontains": "a"}]}, "{contains: TEXT, ignore_case: true}"),
        ({"metrics": [{"similar": "a"}]}, "semantic_similarity"),
        ({"metrics": [{"type": "contains", "value": "a"}]}, 'Write "contains: ..."'),
        ({"metrics": [{"type": "not-equals", "value": "a"}]}, "not: {exact_match: TEXT}"),
        ({"metrics": [{"not-contains": "a"}]}, "not: {contains: ...}"),
        ({"metrics": ["FaithfulnessMetric"]}, "judge: faithfulness"),
        ({"metrics": [{"judge": "context-recall"}]}, '"context_recall"'),
        ({"metrics": [{"judge": "llm-rubric"}]}, "judge: RUBRIC"),
        ({"model": "openai:chat:some-model"}, '"openai/some-model"'),
        ({"model": "anthropic:messages:some-model"}, '"anthropic/some-model"'),
        ({"text": "<<x>> {% if x %}a{% endif %}"}, "fills only <<name>>"),
        ({"text": "<<x>> {%- for item in x %}a{% endfor %}"}, "fills only <<name>>"),
        ({"text": "<<x>> {{ x | upper }}"}, "fills only <<name>>"),
        ({"cases": [{"input": {"x": 1}, "assert": []}]}, 'that is "metrics"'),
        ({"cases": [{"vars": {"x": 1}}]}, 'go under "input"'),
    ],
)
def test_their_spelling_gets_ours_before_any_call(project, server, keys, advice):
    project.prompt(**keys)
    result = project("run")
    assert (result.code, len(server.requests)) == (2, 0)
    assert advice in result.text


def test_a_template_that_names_no_variable_is_sent_with_a_warning(project):
    project.prompt("{% if other %}\nSAY <<x>>", [{"max_length": 100}])
    result = project("run")
    assert result.code == 0
    assert "is sent as it stands" in result.text


@pytest.mark.parametrize(
    ("name", "content", "overrides", "advice"),
    [
        ("d.csv", "x,__expected\nhi,hi\n", [], "columns.expected=__expected"),
        ("d.csv", "x,__expected2\nhi,icontains: a\n", [], "ignore_case: true"),
        ("d.csv", "x,__expected\na,a\nb,is-json\n", ["columns.expected=__expected"], "row 3"),
        ("d.csv", "x,__prefix\nhi,Say\n", [], "<<prefix>>"),
        ("d.yaml", "- {x: hi, assert: [{type: is-json}]}\n", [], 'promptfoo\'s "assert"'),
    ],
)
def test_their_checks_in_a_dataset_do_not_go_unchecked(project, name, content, overrides, advice):
    project.write(name, content)
    project.prompt(metrics=[{"max_length": 100}], cases=[], dataset=name)
    result = project("run", *overrides)
    assert result.code == 2
    assert advice in result.text


def test_a_column_of_plain_answers_may_be_renamed(project):
    project.write("d.csv", "x,__expected\ncost,cost\nnote: a,note: a\n")
    project.prompt(cases=[], dataset="d.csv", columns={"expected": "__expected"})
    assert project("run").code == 0
