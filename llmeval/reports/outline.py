"""What the report of a run says, section by section, in any format that people read."""

from collections.abc import Iterable, Iterator, Sequence

from llmeval.analysis.summary import Ranking, Summary, VariantSummary, standing
from llmeval.core.errors import listed, plural
from llmeval.core.rules import Rule, worst
from llmeval.core.runs import HAS_WON, RACE_WON, RunInfo
from llmeval.core.stats import fewest_cases
from llmeval.reports import tables, wording
from llmeval.reports.blocks import Banner, Block, Heading, Note
from llmeval.reports.details import problem_blocks
from llmeval.reports.errors import cause_sentence, unexplained_causes
from llmeval.reports.failures import failure_blocks
from llmeval.reports.gates import failed_gates, gate_notes
from llmeval.reports.wording import percent
from llmeval.store import Store

LIMIT = 10
"""How many cases, causes of errors and earlier runs a report shows unless it is told."""

_ORIGINS = {
    "rescore": ", a rescore",
    "pytest": ", from pytest",
    "experiment": ", from Python",
    "race": ", a race",
    "optimize": ", an optimization",
}
_STATES = {
    "running": "is still running",
    "stopped": "was stopped",
    "interrupted": "was interrupted",
}


def run_blocks(store: Store, summary: Summary, limit: int = LIMIT) -> Iterator[Block]:
    """One run, with the verdict last, where a terminal stops scrolling."""
    yield Heading(title(summary.run))
    yield from _standings(summary, limit)
    yield from statistics_blocks(summary, max(limit, LIMIT))
    yield from _problems(store, summary, limit)
    yield from verdict_blocks(store, summary)


def screen_blocks(
    store: Store, summary: Summary, history: Sequence[Summary], limit: int, runs: int
) -> Iterator[Block]:
    """One run among the last `runs`, for a terminal."""
    yield from history_blocks(history, runs)
    yield from run_blocks(store, summary, limit)
    yield overall(history, summary)


def comment_blocks(
    store: Store, summary: Summary, history: Sequence[Summary], limit: int, runs: int
) -> Iterator[Block]:
    """`screen_blocks` in the order for a comment, which is read from the top."""
    yield Heading(title(summary.run))
    yield from verdict_blocks(store, summary)
    yield from _standings(summary, limit)
    yield from _problems(store, summary, limit)
    yield from statistics_blocks(summary, max(limit, LIMIT))
    yield from history_blocks(history, runs)
    yield overall(history, summary)


def _standings(summary: Summary, limit: int) -> Iterator[Block]:
    yield from tables.variant_table(summary, max(limit, 3 * LIMIT))
    yield from (Note(sentence) for sentence in ranking_sentences(summary))


def _problems(store: Store, summary: Summary, limit: int) -> Iterator[Block]:
    yield from failure_blocks(summary, LIMIT // 2)
    yield from problem_blocks(store, summary, limit)
    yield from error_blocks(summary, max(limit, LIMIT))


def title(run: RunInfo, *, overrides: bool = True) -> str:
    """`Run 3, 2026-01-31 09:30, "shorter prompt", commit 1a2b3c4 (model=a,b)`."""
    origin = _ORIGINS.get(run.origin, "")
    if run.source:
        origin = f", {'continues' if run.continues else 'a rescore of'} run {run.source}"
    given = wording.clipped(" ".join(run.overrides), 120) if overrides else ""
    facts = ", ".join([f"Run {run.id}", wording.moment(run.started), *wording.provenance(run)])
    return facts + origin + (f" ({given})" if given else "")


def statistics_blocks(summary: Summary, limit: int) -> Iterator[Block]:
    """The numbers behind the pass rates, for up to `limit` variants."""
    variants = tables.shown_variants(summary, limit)
    yield from tables.reliability_table(variants)
    yield from tables.score_table(variants, 3 * limit)
    yield from tables.usage_table(variants)
    yield from tables.average_table(summary, limit)
    yield from tables.confusion_tables(variants[: limit // 4])
    if len(summary.variants) > limit:
        yield Note(f"These tables cover {limit} of {len(summary.variants):,} variants.", "muted")


def partial(store: Store, run: RunInfo) -> str | None:
    """A sentence that says a run is partial, and how to go on; None if it has finished."""
    if run.state == "finished":
        return None
    advice = ""
    if later := _continued_by(store, run):
        advice = f" Run {later} continues it."
    elif run.origin == "race" and run.state != "running":
        if run.winner:
            return f"Partial results: the race ended once {run.winner} had won."
        resume = wording.command(f"race --resume {run.id}", store.root)
        advice = f' It is a race: "{resume}" shows its winner, or goes on to find one.'
    elif command := _resume_command(store, run):
        advice = f' Go on with "{command}".'
    return f"Partial results: run {run.id} {_STATES[run.state]}.{advice}"


def _continued_by(store: Store, run: RunInfo) -> int | None:
    return max((later.id for later in store.runs() if later.continues == run.id), default=None)


def _resume_command(store: Store, run: RunInfo) -> str | None:
    if run.origin != "run" or run.imported or run.state == "running" or _continued_by(store, run):
        return None
    words = "run --resume" if store.run().id == run.id else f"run --resume {run.id}"
    return wording.command(words, store.root)


def truncation(tries: int) -> str:
    """A sentence that says how many replies were graded although they were cut off."""
    verb = "was" if tries == 1 else "were"
    return f"{plural(tries, 'reply')} {verb} cut off at max_tokens, and graded."


def verdict_blocks(
    store: Store, summary: Summary, remarks: int | None = None, reasons: Iterable[Note] = ()
) -> Iterator[Block]:
    """The verdict, then any `reasons`, and all that qualifies it.

    `remarks` limits the gates and the notices that are spelt out. The others are counted.
    """
    counts = f"Run {summary.run.id}: {_counts_sentence(summary)}"
    if winner := summary.run.winner:
        yield Banner("WINNER", f"Run {summary.run.id}: {winner}{HAS_WON}", "")
        standings = wording.command(f"race --resume {summary.run.id}", store.root)
        text = "The variants' verdicts and ranks in this report play no part in that."
        yield Note(f'{text} "{standings}" shows its standings.')
    elif summary.run.origin == "race":
        yield Banner("NO WINNER", counts, "inconclusive")
    else:
        yield Banner(summary.verdict.upper(), counts, summary.verdict)
    if summary.run.origin == "optimize":
        yield Note("An optimization tries prompts on some cases each, so it never passes or fails.")
    yield from reasons
    yield from gate_notes(summary.variants, remarks or LIMIT)
    repairable = summary.errors and summary.verdict != "pass"
    if sentence := partial(store, summary.run):
        yield Note(sentence, "inconclusive")
    elif repairable and (command := _resume_command(store, summary.run)):
        yield Note(f'"{command}" repeats only the tries that ended in an error.', "muted")
    if summary.truncated_tries:
        yield Note(truncation(summary.truncated_tries), "inconclusive")
    yield from _notice_notes(summary, remarks)
    cost = f"Cost: {wording.spend(summary.subject_cost)}"
    others = {"judges": summary.judge_cost, "simulated users": summary.user_cost}
    if paid := [
        f"{wording.spend(spend)} for {who}" for who, spend in others.items() if spend.total != 0
    ]:
        cost += f" for replies, {', '.join(paid)}"
    if summary.cache_saving > 0:
        cost += f"; prompt caching saved {wording.dollars(summary.cache_saving)}"
    if summary.unconfirmed_cost:
        cost += f"; up to {wording.dollars(summary.unconfirmed_cost)} more may have been billed"
    elif calls := sum(s.unanswered_calls for s in (summary.subject_cost, *others.values())):
        cost += f"; {plural(calls, 'unanswered call')} may have been billed"
    if cached := sum(variant.cached_tries for variant in summary.variants):
        cost += f"; {plural(cached, 'reply')} reused at no cost"
    yield Note(cost + ".", "muted")


def _notice_notes(summary: Summary, limit: int | None) -> Iterator[Note]:
    """If some must be left out, those that stopped work come first."""
    said = RACE_WON, HAS_WON
    notices = [text for text in dict.fromkeys(summary.run.notices) if not text.endswith(said)]
    shown = sorted(notices, key=lambda text: "Stopped" not in text)[:limit] if limit else notices
    for notice in shown:
        tries = sum(cause.tries for cause in summary.errors if cause.message in notice)
        text = wording.shortened(notice, 400) if limit else notice
        count = f" ({plural(tries, 'try')})" if tries else ""
        yield Note(f"Note: {text}{count}", "inconclusive")
    if more := len(notices) - len(shown):
        yield Note(f"The report has {plural(more, 'more note')}.", "inconclusive")


def _counts_sentence(summary: Summary) -> str:
    """How many cases passed, and what the rest did."""
    gating = [variant for variant in summary.variants if variant.gating]
    total = sum(variant.cases.total for variant in gating)
    parts = [f"{sum(v.cases.passed for v in gating):,} of {plural(total, 'case')} passed"]
    if len(gating) > 1:
        parts[0] += f" across {len(gating):,} variants"
    if not gating:
        parts = ["no case gates"]
    if failed := sum(variant.cases.failed for variant in gating):
        parts.append(f"{failed:,} failed")
    if unsettled := sum(variant.cases.inconclusive for variant in gating):
        parts.append(f"{unsettled:,} inconclusive")
    if skipped := sum(variant.skipped_cases.total for variant in summary.variants):
        parts.append(f"{skipped:,} {'more ' if gating else ''}shown but not gating")
    sentence = ", ".join(parts) + "."
    if (scored := sum(variant.scored_cases for variant in gating)) < total:
        sentence += f" Only {scored:,} of {total:,} scored." if scored else " None was scored."
    if errors := sum(cause.tries for cause in summary.errors):
        sentence += f" {plural(errors, 'try')} ended in an error."
    if missing := sum(variant.missing_tries for variant in summary.variants):
        sentence += f" {plural(missing, 'try')} missing."
    if ungraded := sum(variant.ungraded_tries for variant in gating):
        sentence += f" {plural(ungraded, 'try')} had no threshold to pass."
    if len(needs := {_needs(variant) for variant in gating}) == 1 and any(needs):
        sentence += f" {'Each' if len(gating) > 1 else 'The'} variant needs {needs.pop()}."
    return sentence + failed_gates(summary)


def _needs(variant: VariantSummary) -> str:
    share = variant.info.min_pass_rate
    need = Rule.at_least(share, variant.cases.total).need
    return f"{need:,} to pass (min_pass_rate {share:g})" if share < 1 else ""


def ranking_sentences(summary: Summary) -> Iterator[str]:
    """Which variant is best, and whether that is more than noise."""
    variants = {variant.info.label: variant for variant in summary.variants}
    for ranking in summary.rankings:
        yield _ranking_sentence(ranking, variants)


def _ranking_sentence(ranking: Ranking, variants: dict[str, VariantSummary]) -> str:
    best, *others = ranking.places
    name = variants[best.label].info.name
    tied = [variants[place.label].info.name for place in others if place.standing == "tied"]
    rate, cases = percent(variants[best.label].pass_rate), plural(ranking.cases, "case")
    if not tied:
        text = f"Best: {name} ({rate}), ahead of the rest by more than noise on {cases}."
    elif not any(place.difference for place in others):
        text = f"No variant is ahead: each has a pass rate of {rate} on {cases}."
    elif ranking.cases < fewest_cases():
        text = f"Highest: {name} ({rate}), but {cases} cannot tell variants apart."
    else:
        text = f"Highest: {name} ({rate}), but on {cases} it is not distinguishable from "
        text += f"{listed(tied)}."
        if worse := len(others) - len(tied):
            text += f" {plural(worse, 'variant')} {'is' if worse == 1 else 'are'} worse."
    if ranking.cheapest:
        cheapest = variants[ranking.cheapest]
        text += f" Cheapest within noise of the best: {cheapest.info.name} "
        text += f"({percent(cheapest.pass_rate)}, {wording.dollars(cheapest.cost_per_try)} a try)."
    if ranking.unranked:
        unranked = [variants[label].info.name for label in ranking.unranked]
        text += f" Too few cases were scored to rank {listed(unranked)}."
    return text


def error_blocks(summary: Summary, limit: int) -> Iterator[Block]:
    """Each cause of an error once, unless a notice gives it."""
    if causes := unexplained_causes(summary):
        yield Heading("Errors")
    names = summary.names
    yield from (Note(cause_sentence(cause, names)) for cause in causes[:limit])
    if rest := causes[limit:]:
        tries = plural(sum(cause.tries for cause in rest), "try")
        yield Note(f'{tries} had other causes. "llmeval export" lists them.', "muted")


def history_blocks(history: Sequence[Summary], limit: int) -> Iterator[Block]:
    """The last `limit` runs with their verdicts."""
    if len(history) > 1:
        yield Heading(
            "Runs" if len(history) <= limit else f"The last {limit} of {len(history)} runs"
        )
        yield tables.run_table(history[-limit:])


def overall(history: Sequence[Summary], shown: Summary) -> Note:
    """The verdict on all runs, worded so that it is not taken for the verdict on one."""
    history = standing(history)
    verdict = worst(summary.verdict for summary in history)
    text = f"Overall, across {plural(len(history), 'run')}: {verdict.upper()}"
    if shown.run.origin == "race":
        text += ". Races do not count"
    elif shown.run.origin == "optimize":
        text += ". Optimizations do not count"
    elif shown.run.imported:
        text += f". Run {shown.run.id} was imported, and does not count"
    elif verdict != shown.verdict:
        ids = [str(summary.run.id) for summary in history if summary.verdict == verdict]
        text += f", because of {'run' if len(ids) == 1 else 'runs'} {listed(ids)}"
        text += f", not run {shown.run.id}"
    return Note(text + ".", "muted")
