"""Builds metrics from the way they are written."""

from collections.abc import Mapping
from typing import Annotated, Any

from llmeval import usercode
from llmeval.core import other_tools
from llmeval.core.errors import ConfigError, shown, suggest
from llmeval.core.parse import about, inside, parse
from llmeval.core.settings import Options
from llmeval.judges import Judge, require_vision
from llmeval.judges.rubrics import RUBRICS
from llmeval.metrics import (
    choice,
    containing,
    equivalence,
    limits,
    numbers,
    overlap,
    patterns,
    retrieval,
    semantic,
    structure,
    text,
    trajectory,
)
from llmeval.metrics.base import Context, Metric
from llmeval.metrics.checks import Builtin, Check
from llmeval.metrics.judge import Judged
from llmeval.metrics.negation import Negated
from llmeval.metrics.parts import OfPart
from llmeval.metrics.python import PythonMetric, PythonOptions, inline
from llmeval.metrics.tool_names import ToolCallsMetric

CHECKS: dict[str, type[Check]] = {
    "exact_match": text.ExactMatch,
    "contains": containing.Contains,
    "regex": patterns.Regex,
    "one_of": text.OneOf,
    "number": numbers.Number,
    "choice": choice.Choice,
    "math": equivalence.Math,
    "json": structure.Json,
    "parses_as_python": text.ParsesAsPython,
    "similarity": text.Similarity,
    "bleu": overlap.Bleu,
    "chrf": overlap.Chrf,
    "rouge": overlap.Rouge,
    "semantic_similarity": semantic.SemanticSimilarity,
    "max_length": limits.MaxLength,
    "min_length": limits.MinLength,
    "max_latency": limits.MaxLatency,
    "max_cost": limits.MaxCost,
    "tool_calls": trajectory.ToolCalls,
    "max_steps": trajectory.MaxSteps,
    "recall": retrieval.Recall,
    "precision": retrieval.Precision,
    "mrr": retrieval.Mrr,
    "ndcg": retrieval.Ndcg,
}
_UNDER_NOT: dict[str, type[Check]] = {
    "contains": containing.ContainsForbidden,
    "regex": patterns.RegexForbidden,
    "json": structure.JsonForbidden,
    "tool_calls": trajectory.ToolCallsForbidden,
}
KINDS = (*CHECKS, "not", "code", "python", "judge")

# What a dataset's row may ask of a judge: nothing that names a file, a model or a host.
_HARMLESS = {"rubric", "scale", "pass_at", "criteria", "combine", "prompt"}


class Common(Options, frozen=True):
    """The options that any metric may have."""

    name: Annotated[str, about("What reports call it.")] = ""
    skip: Annotated[bool, about("Run and show it, but do not gate on it.")] = False
    of: Annotated[
        str,
        about("JMESPath into a JSON reply, or into $state. Only that is graded.", min_length=1),
    ] = ""


def is_skipped(spec: Any, where: str) -> bool:
    """Whether a metric, as written, has `skip`."""
    if not isinstance(spec, Mapping):
        return False
    own = parse(spec.get("skip", False), bool, inside(where, "skip"))
    return own or is_skipped(spec.get("not"), where)


def is_allowed_in_dataset(spec: Any) -> bool:
    """Whether `build` takes a valid metric that is not `trusted`."""
    if not isinstance(spec, Mapping):
        return spec in (*CHECKS, "judge")
    if "not" in spec:
        inner = spec["not"] if isinstance(spec["not"], Mapping) else {str(spec["not"]): None}
        return is_allowed_in_dataset({k: v for k, v in spec.items() if k != "not"} | dict(inner))
    if "judge" not in spec:
        return not spec.keys().isdisjoint(CHECKS)
    options = {*spec, *(spec["judge"] if isinstance(spec["judge"], Mapping) else ())}
    return options <= {"judge", *_HARMLESS, *Common.__struct_fields__}


def build(
    spec: Any, context: Context, where: str, *, trusted: bool = True, negated: bool = False
) -> Metric:
    """A metric from a name, a mapping or a function. One from a dataset is not `trusted`."""
    if callable(spec):
        spec = {"python": spec}
    options = dict(spec) if isinstance(spec, Mapping) else {str(spec): None}
    common = parse({k: options.pop(k) for k in ("name", "skip") if k in options}, Common, where)
    kind = _kind(options, where)
    value = options.pop(kind)
    if kind == "not":
        inner = {**value, **options} if isinstance(value, Mapping) else value
        if options and inner is value:
            inner = (
                {"python": value, **options} if callable(value) else {str(value): None, **options}
            )
        place = inside(where, kind)
        metric: Metric = Negated(build(inner, context, place, trusted=trusted, negated=not negated))
    else:
        metric = _single(kind, value, options, context, where, trusted=trusted, negated=negated)
    metric.name = common.name or metric.name or kind
    metric.skip = common.skip or metric.skip
    return metric


def _single(
    kind: str,
    value: Any,
    options: dict[str, Any],
    context: Context,
    where: str,
    *,
    trusted: bool,
    negated: bool,
) -> Metric:
    """Build a metric of any kind but `not`."""
    if kind in CHECKS and value is not None:
        options |= CHECKS[kind].short_form(value, inside(where, kind))
    elif kind == "judge":
        options |= value if isinstance(value, Mapping) else {"rubric": value or ""}
    path = parse({"of": options.pop("of")}, Common, where).of if "of" in options else ""
    if kind in CHECKS:
        if kind == "semantic_similarity" and not trusted:
            raise _untrusted(where, f'"{kind}"')
        check = _parsed_check(kind, options, inside(where, kind), negated=negated)
        metric = _builtin(check, kind, context, inside(where, kind), of_part=bool(path))
    elif kind == "judge":
        if not trusted and (other := options.keys() - _HARMLESS):
            raise _untrusted(where, f'a judge\'s "{min(other)}"')
        metric = _judge(options, context, inside(where, kind))
        for model in metric.models if context.has_images else ():
            require_vision(model, inside(where, kind))
    elif trusted:
        metric = _python(kind, value, parse(options, PythonOptions, where), context, where)
    else:
        raise _untrusted(where, f'"{kind}"')
    if not path:
        return metric
    if not (CHECKS[kind].takes_part if kind in CHECKS else not metric.reads_steps):
        raise ConfigError(
            f'{where}: {metric.name or kind} does not read the reply, so it takes no "of". '
            "Remove that."
        )
    return OfPart(metric, path, inside(where, "of"))


def _untrusted(where: str, what: str) -> ConfigError:
    return ConfigError(
        f"{where}: {what} is not allowed in a dataset, which may not run code or choose a model. "
        "Move the metric into the test file."
    )


def _kind(options: dict[str, Any], where: str) -> str:
    kinds = [key for key in options if key in KINDS]
    if len(kinds) > 1:
        raise ConfigError(
            f'{where} is both {kinds[0]} and {kinds[1]}. Start each metric with its own "- ".'
        )
    if not kinds:
        word = str(next(iter(options), ""))
        if (kind := word.partition(":")[0]) in KINDS:
            raise ConfigError(f'{where}: {shown(word)} needs a space after "{kind}:".')
        if hint := other_tools.metric_hint(
            str(options.get("type", word)), KINDS, "type" in options
        ):
            raise ConfigError(f"{where}: {hint}")
        if word.startswith("not_") and word[4:] in KINDS:
            raise ConfigError(f'{where}: write {word} as "not: {{{word[4:]}: ...}}".')
        what = f"{shown(word)} is not a metric" if word else "says nothing about what to check"
        raise ConfigError(f"{where}: {what}. {suggest(word, KINDS)}")
    return kinds[0]


def _parsed_check(kind: str, options: dict[str, Any], where: str, *, negated: bool) -> Check:
    check = (CHECKS | _UNDER_NOT if negated else CHECKS)[kind]
    if negated:  # "none of these", rather than "not just all of them"
        options = {
            key: True for key in ("any", "other_arguments") if key in check.__struct_fields__
        } | options
    return parse(options, check, where)


def _builtin(check: Check, kind: str, context: Context, where: str, *, of_part: bool) -> Metric:
    if isinstance(check, equivalence.Math):
        return equivalence.MathMetric(check, kind, where)
    if isinstance(check, semantic.SemanticSimilarity):
        return semantic.SemanticMetric(check, kind, where, context.judges)
    if isinstance(check, trajectory.ToolCalls):
        # Calls that a reply spells out need not be of the tools that its model was given.
        return ToolCallsMetric(check, kind, where, () if of_part else context.settings.tools)
    return Builtin(check, kind, where)


def _judge(options: dict[str, Any], context: Context, where: str) -> Metric:
    if "like" not in options:
        judge = Judge(options, context.judges, where)
        metric = Judged(judge, may_retrieve=judge.rubric.reads_context and context.may_retrieve())
        if judge.spec.rubric in RUBRICS:
            metric.name = judge.spec.rubric
        return metric
    if context.reviewer is None:
        raise ConfigError(f'{where}: "like" needs a project that has reviews.')
    return context.reviewer(options, context, where)


def _python(kind: str, value: Any, options: PythonOptions, context: Context, where: str) -> Metric:
    place, timeout = inside(where, kind), context.settings.timeout
    fingerprint = context.judges.models.fingerprint
    if kind == "code":
        snippet = usercode.Snippet(parse(value, str, place), context.root, place)
        code = usercode.UserFunction(inline(snippet, options), context.root, snippet)
        metric, source = PythonMetric(code, options, timeout, where), fingerprint(snippet)
    else:
        function = usercode.load(value, context.root, place, options.keywords)
        own = usercode.UserFunction(function, context.root)
        metric = PythonMetric(own, options, timeout, where)
        source = fingerprint(function, value)
        metric.name = getattr(function, "__name__", type(function).__name__).strip("<>")
    metric.identity = source, context.settings.judge_model  # which its code may ask
    return metric
