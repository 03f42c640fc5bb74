"""Reports for programs: summaries and comparisons as JSON, and tries as JSON Lines or CSV."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec import UNSET, to_builtins
from msgspec.structs import asdict

from llmeval.analysis.causes import changed_application, changed_prompt, changed_settings
from llmeval.analysis.compare import Comparisons
from llmeval.analysis.comparison import Comparison
from llmeval.analysis.preference import PreferenceSummary
from llmeval.analysis.summary import Summary, VariantSummary
from llmeval.core.jsontext import as_text, dumps
from llmeval.core.runs import RunInfo
from llmeval.core.transcript import context_of, known_steps
from llmeval.core.types import Reply, Score, Verdict
from llmeval.reports.changes import sentence
from llmeval.reports.preference import preference_record
from llmeval.store import Store

COLUMNS = (
    *("run", "variant", "prompt", "model", "params", "case", "try", "input", "expected"),
    *("messages", "output", "status", "error", "usage", "scores", "verdict", "tags", "skip"),
    *("reasoning", "tool_calls", "finish_reason", "latency", "cost", "cached"),
    *("steps", "context", "state"),
)
_FORMULA = re.compile(r"\s*[-=+@＝＋－＠]|[\t\r]")
_NEGATIVE = re.compile(r"-[0-9]+(\.[0-9]+)?")


def json_document(data: Any) -> Iterator[str]:
    """Indented JSON."""
    yield msgspec.json.format(dumps(data)) + "\n"


def report_json(verdict: Verdict, overall: Verdict, runs: Sequence[Summary]) -> Iterator[str]:
    """Every field of each summary."""
    return json_document({"verdict": verdict, "overall": overall, "runs": [_run(s) for s in runs]})


def _run(summary: Summary) -> dict[str, Any]:
    run, fields = summary.run, asdict(summary)
    del fields["run"]
    return {
        **asdict(run),
        "id": str(run.id),
        "source": run.source and str(run.source),
        "partial": run.state != "finished",
        **fields,
        "variants": [_variant(variant) for variant in summary.variants],
        "truncated_tries": summary.truncated_tries,
        "subject_cost": summary.subject_cost.total,
        "judge_cost": summary.judge_cost.total,
        "user_cost": summary.user_cost.total,
    }


def _variant(variant: VariantSummary) -> dict[str, Any]:
    info, fields = variant.info, asdict(variant)
    del fields["info"], fields["first_problems"]
    named = "prompt", "model", "params", "params_name", "dataset", "min_pass_rate"
    return {
        "label": info.label,
        "name": info.name,
        **{name: getattr(info, name) for name in named},
        "n_tries": info.rule.total,
        "rule": info.rule_name,
        "early_stop": info.early_stop,
        **fields,
    }


def comparison_json(
    result: Comparisons, preferences: Sequence[PreferenceSummary] = ()
) -> Iterator[str]:
    """Every field of each comparison, with cases by their labels."""
    return json_document(
        {
            "verdict": result.verdict_with(preferences),
            "before": result.before.name,
            "after": result.after.name,
            "before_run": _origin(result.before.run),
            "after_run": _origin(result.after.run),
            "unpaired_before": result.unpaired_before,
            "unpaired_after": result.unpaired_after,
            "doubts": result.doubts,
            "comparisons": [
                _comparison(pair)
                | ({"preference": preference_record(preferences[index])} if preferences else {})
                for index, pair in enumerate(result.pairs)
            ],
        }
    )


def _origin(run: RunInfo) -> dict[str, Any]:
    return {field: getattr(run, field) for field in ("name", "commit", "dirty", "started")}


def _comparison(pair: Comparison) -> dict[str, Any]:
    return {
        **asdict(pair),
        "before": pair.before.label,
        "after": pair.after.label,
        "before_name": pair.before.name,
        "after_name": pair.after.name,
        "sentence": sentence(pair),
        "fixed": len(pair.fixed),
        "broken": len(pair.broken),
        "fixed_cases": list(pair.fixed.labels),
        "broken_cases": list(pair.broken.labels),
        "only_before": list(pair.only_before),
        "only_after": list(pair.only_after),
        "new_expectation": list(pair.new_expectation),
        "changed_settings": changed_settings(pair.before, pair.after),
        "changed_application": changed_application(pair.before, pair.after),
        "changed_prompt": changed_prompt(pair.before, pair.after),
    }


def _score(score: Score) -> dict[str, Any]:
    always = {name: getattr(score, name) for name in ("value", "normalized", "reason")}
    nested = {name: getattr(score, name) for name in ("parts", "votes")}
    lists = {name: [_score(part) for part in parts] for name, parts in nested.items() if parts}
    return {**to_builtins(score), **always, **lists}


def try_records(store: Store, run: RunInfo) -> Iterator[dict[str, Any]]:
    """One plain dict with the keys in `COLUMNS` for each stored try, in the order of the cases."""
    for variant in store.variants(run.id):
        for entry in store.entries(variant):
            case = entry.case
            expected = None if case.expected is UNSET else case.expected
            for attempt in entry.tries:
                reply = attempt.reply or Reply()
                values = (
                    *(str(run.id), variant.label, variant.prompt, variant.model, variant.params),
                    *(case.label, attempt.number, case.input, expected, entry.messages),
                    *(attempt.reply and reply.text, attempt.status, attempt.error),
                    *(to_builtins(reply.usage), [_score(score) for score in attempt.scores]),
                    *(entry.verdict, list(case.tags), case.skip, reply.reasoning),
                    *(to_builtins(list(reply.tool_calls)), reply.finish_reason, reply.latency),
                    *(reply.cost, attempt.cached),
                    *(
                        attempt.reply and to_builtins(known_steps(reply)),
                        context_of(reply),
                        reply.state,
                    ),
                )
                yield dict(zip(COLUMNS, values, strict=True))


def json_lines(records: Iterable[dict[str, Any]]) -> Iterator[str]:
    """A line for each record, also to readers that break lines at Unicode's separators."""
    for record in records:
        yield re.sub("[\x7f-\x9f\u2028\u2029]", _escape, dumps(record)) + "\n"


def _escape(match: re.Match[str]) -> str:
    return f"\\u{ord(match[0]):04x}"


def cell(value: Any) -> str:
    """A value for a spreadsheet: behind an apostrophe if it could be taken for a formula."""
    text = "" if value is None else as_text(value)
    formula = isinstance(value, str) and _FORMULA.match(text) and not _NEGATIVE.fullmatch(text)
    return "'" + text if formula else text


def csv_lines(columns: Sequence[str], records: Iterable[dict[str, Any]]) -> Iterator[str]:
    """A header and a row for each record. Lists and mappings are written as JSON."""

    def line(cells: Iterable[str]) -> str:
        buffer = io.StringIO()
        # Quoting every cell keeps it whole in a spreadsheet that also splits at semicolons.
        csv.writer(buffer, quoting=csv.QUOTE_ALL).writerow(cells)
        return buffer.getvalue()

    yield ",".join(columns) + "\r\n"
    for record in records:
        yield line(cell(record[column]) for column in columns)
