"""Deals with a budget's own limit on a reply's tokens, where that proves too low or too high."""

import math
import re

from llmeval.core.errors import ModelError
from llmeval.core.types import Reply, Usage, total_usage
from llmeval.engine.budget import Budget
from llmeval.engine.notices import Notices
from llmeval.engine.token_bounds import longest_reply
from llmeval.models import Model, Request
from llmeval.models.replies import LENGTH

_ABOUT_THE_LIMIT = re.compile(r"(?i)max_?\w*_?tokens|maximum context|context (length|window)")
_SMALLEST_LIMIT = 128


class LimitRefused(Exception):
    """The server does not take as high a limit as the budget chose."""


class LimitSearch:
    """Narrows down a limit for one request that neither cuts its reply off nor is refused."""

    cut = 0
    refused = math.inf

    @property
    def ceiling(self) -> float:
        return (self.cut + self.refused) / 2

    @property
    def exhausted(self) -> bool:
        return self.refused - self.cut < 2 * _SMALLEST_LIMIT


def refuses_limit(request: Request, error: ModelError) -> bool:
    """Whether a lower limit than the budget chose might be accepted."""
    can_lower = (request.max_tokens or 0) >= 2 * _SMALLEST_LIMIT
    return can_lower and error.fault == "request" and bool(_ABOUT_THE_LIMIT.search(str(error)))


def without_cut(
    budget: Budget, notices: Notices, model: Model, limit: int, replies: list[Reply]
) -> list[Reply]:
    """A request's replies, less those that a higher limit than the budget's would have let end."""
    if limit >= longest_reply(model):
        return replies
    # One that is far shorter than the limit was cut by something else.
    reached = (total_usage(replies)[0] or Usage(0, limit)).output_tokens >= limit / 2
    whole = [reply for reply in replies if reply.finish_reason != LENGTH or not reached]
    if len(whole) < len(replies):
        budget.was_too_short(model, limit)
        notices.warn(
            f"Replies of {model.info.name} reached the token limit that the budget had chosen. "
            'They were not graded, and were asked for again. Setting "max_tokens" avoids that.'
        )
    return whole
