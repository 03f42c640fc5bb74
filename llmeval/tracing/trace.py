"""Turns the spans of one try into its steps, and says whether they are the whole story."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from llmeval.core.jsontext import as_text
from llmeval.core.steps import read_arguments, tool_step
from llmeval.core.types import Data, Step
from llmeval.tracing.conventions import Activity, ToolRequest, kind_of, read_span
from llmeval.tracing.repeats import ancestors, without_repeats
from llmeval.tracing.spans import Span

_OTHER_CONVENTIONS = "http.", "url.", "db.", "rpc.", "messaging."
_ASKS_FOR_TOOLS = "tool_calls", "tool_call", "tool_use", "function_call"


class Trace(Data, frozen=True):
    """What an application's spans show of one try."""

    activities: tuple[Activity, ...] = ()
    """In the order in which they began, each once."""
    has_gaps: bool = False
    """Something happened that is not among them, so neither the steps nor the cost are known."""
    shows_tools: bool = False
    """Tools are traced, so a tool that has no span did not run."""


class TracedSteps(NamedTuple):
    steps: list[Step]
    unclear: bool
    """Some tool call may be missing from them, or lacks its name."""

    @property
    def acted(self) -> bool:
        """An agent that shows neither a model's call nor a tool's has hidden its work."""
        return any(step.kind in ("model", "tool") for step in self.steps)


def may_matter(span: Span) -> bool:
    """Whether a span is a call, or could prove to be one: OpenInference says so at its end."""
    if kind := kind_of(span):
        return span.end is None or kind not in ("agent", "chain")
    is_other = any(key.startswith(_OTHER_CONVENTIONS) for key in span.attributes)
    return (span.end is None or span.truncated) and not is_other


def read_trace(spans: Sequence[Span], *, has_gaps: bool = False) -> Trace:
    """The trace that some spans make up. Those in neither convention only link the others."""
    by_id = {span.id: span for span in spans}
    found = {span.id: read_span(span, kind) for span in spans if (kind := kind_of(span))}
    for span in spans:
        if span.id in found:
            parent = _known_parent(span, by_id, found)
            found[span.id] = activity = replace(found[span.id], parent=parent)
            # The lost parent of a call may have had other children.
            is_orphan = parent and parent not in by_id and activity.kind not in ("agent", "chain")
            has_gaps = has_gaps or bool(is_orphan)
        if span.end is None or (span.truncated and span.id not in found):
            has_gaps = has_gaps or may_matter(span)
    activities = list(found.values())
    models = [activity for activity in activities if activity.kind == "model"]
    around_models = {outer.id for model in models for outer in ancestors(model, found)}
    # An agent that used tokens, with no model call under it, did its work out of sight.
    has_gaps = has_gaps or any(
        a.kind == "agent" and a.step.usage and a.id not in around_models for a in activities
    )
    # A framework that traces both its chains and its model calls traces its tools too.
    frameworks = {model.scope for model in models}
    shows_tools = any(
        a.kind in ("agent", "tool") or (a.kind == "chain" and a.scope in frameworks)
        for a in activities
    )
    calls = (a for a in without_repeats(activities) if a.kind not in ("agent", "chain"))
    return Trace(tuple(calls), has_gaps, shows_tools)


def _known_parent(span: Span, by_id: dict[str, Span], found: dict[str, Activity]) -> str:
    """The nearest span above that is in a convention, or that is missing; else nothing."""
    parent, seen = span.parent, {span.id}
    while parent in by_id and parent not in found and parent not in seen:
        seen.add(parent)
        parent = by_id[parent].parent
    return parent


def steps_from(activities: Sequence[Activity]) -> TracedSteps:
    """The steps in order. A tool that a model asked for is a step even if no span shows its run."""
    steps: list[Step | None] = []
    waiting: list[tuple[ToolRequest, int]] = []  # with the index of the step that stands for it
    awaits_tool = unclear = False
    for activity in activities:
        step = activity.step
        if activity.kind == "model":
            steps.append(step)
            for request in activity.requests or ():
                waiting.append((request, len(steps)))
                steps.append(tool_step(request.call))
            unclear = unclear or awaits_tool
            awaits_tool = activity.requests is None and step.finish_reason in _ASKS_FOR_TOOLS
        elif activity.kind == "tool":
            awaits_tool = False
            if match := _request_of(activity, waiting):
                waiting.remove(match)
                steps[match[1]] = None
                step = replace(step, arguments=_named(step.arguments, match[0].call.arguments))
            steps.append(step)
        elif activity.kind == "reranker" and step.documents is not None:
            # What the model is given is the reranker's choice among the retrievals before it.
            while steps and steps[-1] and steps[-1].kind == "retrieval":
                steps.pop()
            steps.append(step)
        elif activity.kind != "embedding":
            steps.append(step)
    whole = [step for step in steps if step]
    is_nameless = any(step.kind == "tool" and not step.name for step in whole)
    return TracedSteps(whole, unclear or awaits_tool or is_nameless)


def _request_of(
    run: Activity, waiting: list[tuple[ToolRequest, int]]
) -> tuple[ToolRequest, int] | None:
    """The request that a tool's run answers: by its id, or else by its arguments or its name."""
    named = [pair for pair in waiting if pair[0].call.name == run.step.name]
    possible = [pair for pair in named if not run.call_id or pair[0].id in ("", run.call_id)]
    for pair in possible:
        asked = pair[0].call.arguments
        if _named(run.step.arguments, asked) == asked:
            return pair
    return possible[0] if possible else None


def _named(given: Any, asked: Any) -> Any:
    """The arguments that a tool ran with. LangChain gives a lone one without its name."""
    if isinstance(asked, dict) and len(asked) == 1 and given is not None:
        [(name, value)] = asked.items()
        if value == read_arguments(given) or given in (as_text(value), str(value)):
            return asked
        if not isinstance(given, dict):
            return {name: given}
    return given if isinstance(given, dict) or asked is None else asked


def ending_in(steps: Sequence[Step], text: str) -> tuple[Step, ...]:
    """The steps, with the reply's text on the last model call if that is where it came from."""
    if steps and steps[-1].kind == "model" and steps[-1].text.strip() in ("", text.strip()):
        return (*steps[:-1], replace(steps[-1], text=text))
    return tuple(steps)


def recorded_steps(spans: Sequence[Span]) -> tuple[list[Step], bool]:
    """The steps in a recorded trace, and whether there may have been more."""
    trace = read_trace(spans)
    found = steps_from(trace.activities)
    return found.steps, found.unclear or trace.has_gaps or not (trace.shows_tools and found.acted)
