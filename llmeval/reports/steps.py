"""A try's steps as numbered rows, for the explanation of a case that did not pass."""

from llmeval.core.errors import plural
from llmeval.core.jsontext import as_text
from llmeval.core.steps import document_text
from llmeval.core.transcript import leading_steps
from llmeval.core.types import Reply, Step
from llmeval.reports.wording import clipped, shortened, visible

_MOST_STEPS = 12
_MOST_DOCUMENTS = 5


def step_rows(reply: Reply) -> list[list[str]]:
    """What led to a reply, in order. Of many steps, the first, the last and the failed are kept."""
    # A model's step that only asks for tools has nothing to add to them.
    steps = [s for s in leading_steps(reply) if s.kind != "model" or s.text or s.error]
    kept = set(range(len(steps)))
    if len(steps) > _MOST_STEPS + 1:
        half = _MOST_STEPS // 2
        failed = [index for index, step in enumerate(steps) if step.error][:half]
        kept = {*range(half), *failed, *range(len(steps) - half, len(steps))}
    rows, previous = [], -1
    for index in sorted(kept):
        if left_out := index - previous - 1:
            rows.append(["", f"… {plural(left_out, 'more step')}"])
        rows.append([f"step {index + 1}", "\n".join(map(visible, _lines(steps[index])))])
        previous = index
    return rows


def _lines(step: Step) -> list[str]:
    if step.kind == "tool":
        arguments = "" if step.arguments is None else _brief(step.arguments)
        lines = [f"calls {step.name}({arguments})"]
        lines += [] if step.result is None else [f"→ {_brief(step.result)}"]
    elif step.kind == "retrieval":
        lines = _retrieval_lines(step)
    else:
        lines = [f"{step.kind}: {_brief(step.text)}"]
    return lines + ([f"→ error: {_brief(step.error)}"] if step.error else [])


def _retrieval_lines(step: Step) -> list[str]:
    query = f' for "{_brief(step.text)}"' if step.text else ""
    if step.documents is None:
        return [f"searches{query}, and does not report what it finds"]
    lines = [f"retrieves {plural(len(step.documents), 'document')}{query}"]
    for rank, document in enumerate(step.documents[:_MOST_DOCUMENTS], 1):
        lines.append(clipped(f"{rank}. {' '.join(document_text(document).split())}", 64))
    return lines + (["…"] if len(step.documents) > _MOST_DOCUMENTS else [])


def _brief(value: object) -> str:
    return shortened(" ".join(as_text(value).split()), 160)
