"""Recognises promptfoo's and DeepEval's spellings, so that messages can give llmeval's."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from llmeval.core.errors import ConfigError, shown

_PYTHON = "python: metrics.py:FUNCTION"

METRICS = {
    "equals": "exact_match: TEXT",
    "icontains": "{contains: TEXT, ignore_case: true}",
    "contains-all": "contains: [ONE, TWO]",
    "contains-any": "{contains: [ONE, TWO], any: true}",
    "icontains-all": "{contains: [ONE, TWO], ignore_case: true}",
    "icontains-any": "{contains: [ONE, TWO], any: true, ignore_case: true}",
    "starts-with": "regex: ^TEXT",
    "is-json": "json: {check: valid}",
    "numeric-match": "{number: 7, tolerance: 1%}",
    "levenshtein": "similarity: {value: TEXT, min: 0.8}",
    "similar": "semantic_similarity: {model: openai/NAME, pass_at: 0.8}",
    "rouge-n": "rouge: {n: 1, pass_at: 0.75}",
    "rouge-l": "rouge: {pass_at: 0.75}",
    "latency": "max_latency: SECONDS",
    "cost": "max_cost: DOLLARS",
    "javascript": _PYTHON,
    "python": _PYTHON,
    "llm-rubric": "judge: RUBRIC",
    "g-eval": "judge: {rubric: RUBRIC, pass_at: 4}",
    "model-graded-closedqa": "judge: RUBRIC",
    "model-graded-factuality": "judge: factuality",
    "factuality": "judge: factuality",
    "answer-relevance": "judge: answer_relevance",
    "context-faithfulness": "judge: faithfulness",
    "context-recall": "judge: context_recall",
    "context-relevance": "judge: context_relevance",
    "trajectory:tool-used": "tool_calls: {value: [TOOL], other_calls: true}",
    "trajectory:tool-sequence": "tool_calls: {value: [ONE, TWO], ordered: true, other_calls: true}",
    "trajectory:step-count": "max_steps: 6",
    "trajectory:goal-success": "judge: goal_reached",
    # DeepEval's, less the "Metric" that ends them
    "ExactMatch": "exact_match: TEXT",
    "PatternMatch": "regex: ^TEXT$",
    "JsonCorrectness": "json: {schema: {type: object}}",
    "AnswerRelevancy": "judge: answer_relevance",
    "Faithfulness": "judge: faithfulness",
    "ContextualRecall": "judge: context_recall",
    "ContextualRelevancy": "judge: context_relevance",
    "ToolCorrectness": "tool_calls: {value: [TOOL], other_calls: true}",
    "TaskCompletion": "judge: goal_reached",
}
"""Their name for a metric, and how to write the nearest one here."""

_KEYS = {
    "assert": "metrics",
    "defaultTest": "tests",
    "expected_output": "expected",
    "actual_output": "output",
    "retrieval_context": "context",
    "repeat": "n_tries",
    "maxConcurrency": "concurrency",
}

_CHECK_COLUMNS = ("__expected", *(f"__expected{number}" for number in range(10)))
COLUMNS = frozenset((*_CHECK_COLUMNS, "__prefix", "__suffix", "assert"))
"""The columns that `refuse_columns` looks at."""

_CHECK_IN_CELL = re.compile(r"([a-z-]+)(?:\([\d.]+\))?(:|$)")
_ONLY_IN_CELLS = {
    "contains": "contains: TEXT",
    "regex": "regex: TEXT",
    "grade": METRICS["llm-rubric"],
    "fn": _PYTHON,
    "file": _PYTHON,
    "contains-json": "json: {check: valid, fenced: true}",
}
_MODEL = re.compile(r"(openai|azure|anthropic|ollama):(chat|responses|completion|messages):(.+)")
_STATEMENT = re.compile(r"\{%-?\s*(?:if|elif|for\s[\w, ]{1,80}\sin|set)\s([^%]{0,200})%\}")
_EXPRESSION = re.compile(r"\{\{-?\s*([^\W\d]\w*)\s*[|.\[][^{}]{0,200}\}\}")
_NO_LOGIC = (
    "llmeval fills only <<name>> and <<name:json>>. Put text that differs by case in a column of "
    "its own, or write one prompt for each form."
)


def _folded(name: str) -> str:
    return re.sub(r"[-_]|metric$", "", name.lower())


def metric_hint(name: str, kinds: Collection[str] = (), has_type: bool = False) -> str | None:
    """A sentence that gives llmeval's spelling of another tool's metric, if that is known.

    `kinds` are llmeval's own. With `has_type`, the name was written as `type: NAME`.
    """
    positive = re.sub(r"^not[-_]", "", name)
    ours = next((ours for key, ours in METRICS.items() if _folded(key) == _folded(positive)), None)
    if ours is None and positive in kinds and (has_type or name.startswith("not-")):
        ours = f"{positive}: ..."
    if ours is None or (positive in kinds and not has_type and not name.startswith("not-")):
        return None
    if positive != name:
        ours = f"not: {{{ours}}}" if ": " in ours and ours[0] != "{" else f"not: {ours}"
    written = f"type: {name}" if has_type else name
    return f'{shown(written)} is not a metric here. Write "{ours}".'


def key_hint(key: str) -> str | None:
    """A sentence that gives llmeval's name for a key of another tool's files."""
    return f'Here that is "{_KEYS[key]}".' if key in _KEYS else None


def refuse_model(model: str, where: str) -> None:
    """Raise ConfigError for `openai:chat:NAME`, which would ask for a model called `chat:NAME`."""
    if match := _MODEL.fullmatch(model):
        provider = "ollama_chat" if match[1] == "ollama" else match[1]
        raise ConfigError(
            f'{where} is {shown(model)}, as promptfoo spells it. Write "{provider}/{match[3]}".'
        )


def refuse_columns(row: Mapping[str, Any], columns: Mapping[str, str], where: str) -> None:
    """Raise ConfigError for a row with promptfoo's checks, which would go unchecked here.

    `columns` is the setting. A column of plain answers may be renamed by it.
    """
    checks = row.get("assert")
    if isinstance(checks, list) and any(isinstance(c, dict) and "type" in c for c in checks):
        raise ConfigError(
            f'{where} has promptfoo\'s "assert". Write a case as '
            '"{input: {...}, metrics: [{contains: TEXT}]}", with its "vars" as "input".'
        )
    for key in "__prefix", "__suffix":
        if row.get(key) and key not in columns.values():
            raise ConfigError(
                f'{where} has promptfoo\'s column "{key}". Rename it, as in '
                f"columns.{key[2:]}={key}, and write <<{key[2:]}>> in the prompt."
            )
    for key in filter(row.__contains__, _CHECK_COLUMNS):
        if ours := _check_in(str(row[key])):
            raise ConfigError(
                f'{where} has promptfoo\'s check {shown(row[key])} in "{key}". Keep only the value '
                'in the cell, name the column "expected", and list the check under "metrics". '
                + ours
            )
        if key not in columns.values():
            raise ConfigError(
                f'{where} has promptfoo\'s column "{key}", which would go unchecked. Name it '
                f'"expected", or set columns.expected={key}, and add exact_match to "metrics".'
            )


def _check_in(cell: str) -> str | None:
    """How to write the check that a cell such as `icontains: oslo` holds; None for a plain one."""
    if not (match := _CHECK_IN_CELL.match(cell.strip())):
        return None
    name = match[1].removeprefix("not-")
    ours = METRICS.get(name) or _ONLY_IN_CELLS.get(name)
    if not ours or not (match[2] or "-" in name):
        return None
    return f'It is written "{ours}"' + (', under "not".' if name != match[1] else ".")


def template_uses(text: str) -> Iterator[tuple[str, str]]:
    """Each name that Nunjucks or Jinja would look up in a text, with what to say about that."""
    for pattern in (_STATEMENT, _EXPRESSION) if "{" in text else ():
        for match in pattern.finditer(text):
            for name in re.findall(r"[^\W\d]\w*", match[1]):
                yield name, f"{shown(match[0])}, which would be sent as it stands. {_NO_LOGIC}"


def template_notice(text: str, where: str) -> str | None:
    """A warning about a tag such as `{% if x %}`. If no case has `x`, it may be meant as text."""
    if match := _STATEMENT.search(text):
        return f"{where} has {shown(match[0])}, which is sent as it stands. {_NO_LOGIC}"
    return None
