"""Why tries ended in an error, in words."""

from collections.abc import Mapping

from llmeval.analysis.summary import Cause, Summary
from llmeval.core.errors import listed, plural
from llmeval.reports.wording import clipped, shortened

_CASES = 3


def cause_sentence(cause: Cause, names: Mapping[str, str] = {}, limit: int = 600) -> str:
    """`300 tries of small: HTTP 500: sorry (cases q1, q2, q3 and more)`. `names` is by label."""
    where = f" of {listed([names[v] for v in cause.variants], 2)}" if len(names) > 1 else ""
    cases = ", ".join(clipped(label, 24) for label in cause.cases[:_CASES])
    if len(cause.cases) > _CASES:
        cases += " and more"
    noun = "case" if len(cause.cases) == 1 else "cases"
    message = shortened(cause.message, limit)
    return f"{plural(cause.tries, 'try')}{where}: {message} ({noun} {cases})"


def unexplained_causes(summary: Summary) -> list[Cause]:
    """The causes that no notice gives.

    Each variant's main cause comes first, so that one noisy model cannot hide another's.
    """
    notices = "\n".join(summary.run.notices)
    causes = [cause for cause in summary.errors if cause.message not in notices]
    main = set({label: c.message for c in reversed(causes) for label in c.variants}.values())
    return sorted(causes, key=lambda cause: cause.message not in main)
