"""Prints what `run --dry-run` found."""

import math
from collections.abc import Sequence

from llmeval.api.planning import Plan
from llmeval.core.errors import plural
from llmeval.core.secrets import redact
from llmeval.engine.estimate import Estimate, Estimates, estimate
from llmeval.reports.wording import dollars, inert, shortened, visible

MOST_VARIANTS = 50
MOST_PROMPTS = 5


def preview(plan: Plan, notices: Sequence[str]) -> list[str]:
    """The variants, each prompt's first case as it would be sent, and the calls and their cost."""
    lines = [plan.headline(), "", "Variants"]
    for _, info, _ in plan.items[:MOST_VARIANTS]:
        size = f"{plural(info.n_cases, 'case')} x {plural(info.rule.total, 'try')}"
        model = "" if "model=" in info.label else f" on {info.model}"
        lines.append(f"  {info.name}{model}: {size}")
    if len(plan.items) > MOST_VARIANTS:
        lines.append(f"  and {len(plan.items) - MOST_VARIANTS:,} more")
    firsts = {info.prompt: (job, info, cases) for job, info, cases in reversed(plan.items)}
    for job, info, cases in list(firsts.values())[::-1][:MOST_PROMPTS]:
        case = next(iter(cases))
        lines += ["", f"{info.name}, case {case.label}"]
        if job.simulated:
            lines.append(
                f"  the user's goal: {shortened(job.simulated.goal(job.bound(case)), 2000)}"
            )
        for message in job.first_messages(job.bound(case)):
            images = "".join(f" [image {image['file']}]" for image in message.get("images", ()))
            text = shortened(redact(str(message["content"] or "")), 2000) + images
            lines += f"  {message['role']}: {text}".replace("\n", "\n    ").split("\n")
        if job.service:
            bound = job.bound(case)
            sent = str(job.service.sample(job.visible(bound), job.first_messages(bound)))
            lines.append(f"  {info.model}: {shortened(redact(sent, message=True), 2000)}")
    found = Estimates(subject=Estimate(batch=plan.batch), judges=Estimate(batch=plan.batch))
    for job, _, cases in plan.items:
        estimate(job, cases, found)
    subject, users, judges = found.subject, found.users, found.judges
    lines += [
        "",
        _cost("Subject", subject),
        *([_cost("Simulated user", users)] if users.calls[1] else []),
        *([_cost("Judges", judges)] if judges.calls[1] else []),
        *([_cost("Embeddings", found.embeddings)] if found.embeddings.calls[1] else []),
    ]
    parts = subject, users, judges, found.embeddings
    most = sum(part.most_cost for part in parts)
    if most and not found.bounded:
        lines.append(
            'What tools or applications return may be of any length. "budget" sets a ceiling.'
        )
    elif most:
        lines.append(
            f"At most {dollars(_rounded_up(most))}, if every reply is as long as it can be."
        )
        if not all(job.settings.token_limit for job in plan.jobs):
            lines.append('The range guesses how long replies get. "max_tokens" would bound them.')
    if any(job.runs_user_code for job in plan.jobs):
        lines.append('Calls that your own code makes are not counted. "budget" does count them.')
    if plan.budget is not None and plan.budget < sum(part.cost[1] for part in parts):
        certain = plan.budget < sum(part.cost[0] for part in parts)
        lines.append(f"The budget of ${plan.budget:g} {'will' if certain else 'may'} stop the run.")
    if plan.batch:
        lines.append("These are batch prices.")
    if any(job.settings.cache for job in plan.jobs):
        lines.append("Cached replies would lower these figures.")
    lines += [*plan.warnings, *notices, "No call was made."]
    return [inert(visible(redact(line))) for line in lines]


def _cost(who: str, found: Estimate) -> str:
    low, high = found.calls
    calls = (f"{low:,} to " if low < high else "") + plural(high, "call")
    cost = (
        f"about {dollars(found.cost[0])} to {dollars(_rounded_up(found.cost[1]))}"
        if found.cost[1]
        else ""
    )
    if found.unpriced:
        unknown = f"cost unknown for {', '.join(sorted(found.unpriced))}"
        cost = f"{cost} and {unknown}" if cost else unknown
    return f"{who}: {calls}, {cost or 'free'}"


def _rounded_up(cost: float) -> float:
    """To the digits that are shown, so that a bound stays one."""
    step = min(0.01, 10.0 ** (math.floor(math.log10(cost)) - 1))
    return math.ceil(cost / step) * step
