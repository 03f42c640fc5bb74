"""What one case contributes to statistics, and when two cases are the same."""

from msgspec import UNSET
from msgspec.structs import replace

from llmeval.core.jsontext import digest
from llmeval.core.runs import VariantInfo
from llmeval.core.stats import fair_tries
from llmeval.core.types import Case, Entry, Try

ENOUGH_SCORED = 0.9
"""With a smaller share of its cases scored, a variant is not ranked."""


def identity(case: Case) -> tuple[str, str]:
    """Equal for cases that ask the same and expect the same, whatever their names and places."""
    if type(case.expected) is str and not case.turns:
        return case.key, "=" + case.expected
    wanted = [case.expected, *(turn.expected for turn in case.turns)]
    return case.key, digest([[] if value is UNSET else [value] for value in wanted])


def stops_early(variant: VariantInfo) -> bool:
    """Whether a case's number of tries depends on how they came out."""
    return variant.early_stop and not variant.python_rule


def scored_tries(variant: VariantInfo, entry: Entry) -> list[Try]:
    """The passes and fails that rates rest on."""
    scored = [attempt for attempt in entry.tries if attempt.status in ("pass", "fail")]
    if stops_early(variant):
        del scored[fair_tries([attempt.status == "pass" for attempt in scored], variant.rule) :]
    return scored


def pass_share(variant: VariantInfo, entry: Entry) -> float | None:
    """A case's own pass rate; None if none of its tries was scored."""
    statuses = [attempt.status for attempt in scored_tries(variant, entry)]
    return statuses.count("pass") / len(statuses) if statuses else None


def matched_tries(
    before: VariantInfo, after: VariantInfo, old: Entry, new: Entry
) -> tuple[Entry, Entry]:
    """A case on two sides, without the tries that one side was to make beyond the other's.

    The paired test takes a rise to be as likely as a fall. That is not so between one try and the
    mean of five: at a pass rate of 90%, small falls are common and large rises rare.
    """
    if before.rule.total == after.rule.total:
        return old, new
    count = min(before.rule.total, after.rule.total)
    return replace(old, tries=old.tries[:count]), replace(new, tries=new.tries[:count])


def missing_tries(variant: VariantInfo, entry: Entry) -> int:
    """How many tries are still to be made or scored."""
    if stops_early(variant) and entry.verdict != "inconclusive":
        return 0
    return max(0, variant.rule.total - sum(a.status is not None for a in entry.tries))


def is_truncated(attempt: Try) -> bool:
    """Whether a reply was graded although it, or one earlier in its conversation, was cut off."""
    reply = attempt.reply
    if reply is None or reply.error:
        return False
    cut_earlier = reply.steps and any(step.finish_reason == "length" for step in reply.steps)
    return reply.finish_reason == "length" or bool(cut_earlier)


def seriousness(entry: Entry) -> tuple[bool, bool]:
    """Sorts cases that did not pass: gating before skipped, then failed before inconclusive."""
    return entry.case.skip, entry.verdict != "fail"


def error_count(entry: Entry) -> int:
    """How many of a case's tries ended in an error."""
    return sum(attempt.status == "error" for attempt in entry.tries)
