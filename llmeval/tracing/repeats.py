"""Counts each call once, though a framework and the SDK under it may both have a span for it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from llmeval.tracing.conventions import Activity

_ENCLOSING = "agent", "chain"


def ancestors(activity: Activity, by_id: Mapping[str, Activity]) -> Iterator[Activity]:
    """The activities that enclose one, nearest first."""
    seen = {activity.id}  # a damaged file may hold a cycle
    while activity.parent in by_id and activity.parent not in seen:
        seen.add(activity.parent)
        activity = by_id[activity.parent]
        yield activity


def without_repeats(activities: Sequence[Activity]) -> list[Activity]:
    """One activity for each thing that happened, with all that its spans say of it."""
    by_id = {activity.id: activity for activity in activities}
    above = {activity.id: list(ancestors(activity, by_id)) for activity in activities}
    within: dict[str, list[Activity]] = defaultdict(list)
    kept: list[Activity] = []
    for activity in sorted(activities, key=lambda a: -len(above[a.id])):
        inner = sorted(within.pop(activity.id, []), key=lambda a: a.start)
        merged = _merged(activity, inner) if inner else [activity]
        outer = next((a for a in above[activity.id] if a.kind not in _ENCLOSING), None)
        if outer and outer.kind == activity.kind and len(above[outer.id]) < len(above[activity.id]):
            within[outer.id] += merged
        else:
            kept += merged
    order = {activity.id: index for index, activity in enumerate(activities)}
    return _without_twins(sorted(kept, key=lambda a: (a.start, order[a.id])))


def _merged(outer: Activity, inner: list[Activity]) -> list[Activity]:
    """What stands for a span and for those of its own kind within it."""
    if outer.kind in ("retrieval", "reranker"):  # the outer one has the final ranking
        return inner if outer.step.documents is None else [outer]
    if outer.kind == "tool":
        same = len(inner) == 1 and _is_same_run(outer, inner[0])
        return [_filled(outer, inner[0])] if same else [outer, *inner]
    usages = [activity.step.usage for activity in inner if activity.step.usage]
    total = sum(usage.output_tokens for usage in usages)
    if outer.step.usage and len(usages) == len(inner) and outer.step.usage.output_tokens != total:
        return [outer, *inner]  # another call was made while this one was streaming
    if len(inner) > 1:  # retries or fallbacks, of which the outer one may have the sum
        outer = replace(outer, step=replace(outer.step, usage=None, cost=None))
    return [*inner[:-1], _filled(inner[-1], outer)]


def _is_same_run(outer: Activity, inner: Activity) -> bool:
    if outer.step.name != inner.step.name:
        return False
    if outer.call_id and inner.call_id:
        return outer.call_id == inner.call_id
    arguments = outer.step.arguments, inner.step.arguments
    return None in arguments or arguments[0] == arguments[1]


def _filled(activity: Activity, other: Activity) -> Activity:
    """An activity, with what it lacks taken from another span of the same call."""
    step = activity.step
    fields = "name", "text", "arguments", "result", "usage", "cost", "finish_reason", "tools"
    lacking = {key: getattr(other.step, key) for key in fields if getattr(step, key) in (None, "")}
    return replace(
        activity,
        step=replace(step, **lacking),
        provider=activity.provider or other.provider,
        models=(*activity.models, *other.models),
        requests=other.requests if activity.requests is None else activity.requests,
        call_id=activity.call_id or other.call_id,
    )


def _without_twins(activities: list[Activity]) -> list[Activity]:
    """LangChain's spans are not the parents of its SDK's, so time and tokens must tell."""
    kept: list[Activity] = []
    running: list[int] = []
    for activity in activities:
        if activity.kind == "model":
            running = [index for index in running if kept[index].end >= activity.start]
            twin = next((index for index in running if _are_twins(kept[index], activity)), None)
            if twin is not None:
                kept[twin] = _filled(kept[twin], activity)
                running.remove(twin)
                continue
            running.append(len(kept))
        kept.append(activity)
    return kept


def _are_twins(outer: Activity, inner: Activity) -> bool:
    if outer.scope == inner.scope or outer.end < inner.end:
        return False
    usage = outer.step.usage
    return usage is not None and usage == inner.step.usage and _same_text(outer, inner)


def _same_text(one: Activity, other: Activity) -> bool:
    return not one.step.text or not other.step.text or one.step.text == other.step.text


def with_own_calls(traced: Sequence[Activity], calls: Sequence[Activity]) -> list[Activity]:
    """Adds the calls made through llmeval. Each replaces a model span that was put around it."""
    kept = list(traced)
    for call in calls:
        for index, span in enumerate(kept):
            is_around = span.kind == "model" and span.start <= call.end <= span.end
            if is_around and span.step.usage in (None, call.step.usage) and _same_text(span, call):
                del kept[index]
                break
    return sorted([*kept, *calls], key=lambda activity: activity.start)
