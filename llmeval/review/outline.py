"""Agreement and suggestions as the blocks that reports are made of."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from llmeval.core.errors import listed, plural
from llmeval.reports.blocks import Banner, Block, Detail, Heading, Note, Table, Tone
from llmeval.reports.wording import percent, percent_range, quoted, shortened
from llmeval.review.agreement import Agreement, Compared, HeldOut
from llmeval.review.queue import Queue, Suggestion
from llmeval.review.sampling import PassRate
from llmeval.review.scales import ReviewScale
from llmeval.store.items import Item

_TONES: dict[str, Tone] = {"reliable": "pass", "unreliable": "fail"}
_PAIRS = 15
_METHODS = {
    "average": "the reviewer's average",
    "median": "the reviewer's median",
    "raw": "the raw judge",
    "calibrated": "the calibrated judge",
    "median_by_score": "the reviewer's median for each judge score",
}
_ERROR_COLUMNS = {
    "Suggested": "mae",
    "Raw": "raw_mae",
    "Calibrated": "calibrated_mae",
    "By score": "median_by_score_mae",
    "Average": "average_mae",
    "Median": "median_mae",
}


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _figures(title: str, compared: Sequence[Compared]) -> Table:
    columns = "MAE", "RMSE", "Bias", "Pearson", "Spearman", "Kappa"
    rows = [
        {title: each.name, "Scale": each.scale, "n": f"{each.n:,}"}
        | {column: _figure(getattr(each, column.lower())) for column in columns}
        for each in compared
    ]
    return Table.of(rows, names=2)


def agreement_blocks(found: Agreement, *, for_page: bool) -> Iterator[Block]:
    """Whether each metric can be trusted, and then the figures behind that.

    A page shows a text as it was written. Elsewhere it is quoted, with its whitespace showing.
    """
    excerpt = partial(shortened, limit=600) if for_page else partial(quoted, limit=200)
    yield Heading(f"Run {found.run}: {plural(found.reviews, 'review')} by people")
    for metric in found.metrics:
        tone = _TONES.get(metric.trust, "inconclusive")
        scale = f" ({metric.scale})" if len({each.scale for each in found.metrics}) > 1 else ""
        yield Banner(metric.trust.upper(), f"{metric.name}{scale}: {metric.statement}", tone)
    if found.accepted or found.corrected:
        yield Note(
            f"Suggestions: {found.accepted:,} accepted, {found.corrected:,} corrected. "
            "Accepted ones are left out of every figure.",
            "muted",
        )
    yield from _pass_rates(found.pass_rates)
    if found.metrics:
        yield Heading("Metrics against people")
        yield _figures("Metric", found.metrics)
    for metric in found.metrics:
        yield from _details(metric, f"People \\ {metric.name}", "the metric", excerpt)
    if found.reviewers:
        yield Heading("Reviewers against each other")
        yield _figures("Reviewers", found.reviewers[:_PAIRS])
        if (more := len(found.reviewers) - _PAIRS) > 0:
            yield Note(f"The JSON format has {plural(more, 'more pair')}.", "muted")
        if len(found.reviewers) == 1:
            yield from _details(found.reviewers[0], "First \\ second", "the other", excerpt)
    yield from _suggestions(found.suggestions)


def _details(
    compared: Compared, corner: str, other: str, excerpt: Callable[[str], str]
) -> Iterator[Block]:
    label = ReviewScale.parse(compared.scale).label
    if compared.confusion:
        rows = zip(compared.labels, compared.confusion, strict=True)
        yield Table([corner, *compared.labels], [[name, *map(str, row)] for name, row in rows])
    for worst in compared.worst[:3]:
        gave = f"{worst.reviewer} gave {label(worst.score)}, {other} {label(round(worst.other, 2))}"
        texts = [["reply", excerpt(worst.reply)]]
        if worst.comment:
            texts.append(["comment", excerpt(worst.comment)])
        yield Detail("DIFFERS", f"{worst.case}: {gave}", "inconclusive", texts)


def _suggestions(found: Sequence[HeldOut]) -> Iterator[Block]:
    if not found:
        return
    yield Heading("Suggestions: mean absolute error on held-out cases")
    rows = [
        {"From": each.name, "Scale": each.scale, "n": f"{each.n:,}"}
        | {column: _figure(getattr(each, field)) for column, field in _ERROR_COLUMNS.items()}
        for each in found
    ]
    yield Table.of(rows, names=2)
    yield from (Note(_choice(each), "muted") for each in found)


def _choice(found: HeldOut) -> str:
    """Which column of the table is lowest, and which method each reviewer's suggestions use."""
    errors = {method: getattr(found, f"{method}_mae") for method in _METHODS}
    least = min(errors, key=errors.__getitem__)
    sentences = [f"{found.name}: {_METHODS[least]} has the least error."]
    for method, _ in Counter(found.methods.values()).most_common():
        names = listed([name for name, own in found.methods.items() if own == method])
        if method == "thin":
            sentences.append(f"For {names}, the history is too thin to choose.")
            continue
        why = ""
        if errors[method] > errors[least]:
            why = ", as nothing clearly beats it"
        sentences.append(f"Suggestions for {names} use {_METHODS[method]}{why}.")
    return " ".join(sentences)


def _pass_rates(rates: Sequence[PassRate]) -> Iterator[Block]:
    if not rates:
        return
    yield Heading("Pass rates, corrected by people")
    rows = [
        {
            "Metric": rate.metric,
            "Variant": rate.name,
            "Judged": percent(rate.judged),
            "Unscored": f"{rate.unscored:,}" if rate.unscored else "-",
            "Reviewed": f"{rate.n:,} of {rate.replies:,}" if rate.n else "-",
            "Corrected": percent(rate.corrected),
            "95%": percent_range(rate.interval) if rate.n < rate.replies else "exact",
        }
        for rate in rates
        if not rate.refused
    ]
    if rows:
        yield Table.of(rows, names=2)
    for reason in dict.fromkeys(rate.refused for rate in rates if rate.refused):
        names = list(dict.fromkeys(rate.name for rate in rates if rate.refused == reason))
        yield Note(f"Not corrected for {listed(names)}. {reason}", "inconclusive")


def suggestion_blocks(queue: Queue, made: Sequence[tuple[Item, Suggestion]]) -> Iterator[Block]:
    yield Heading(f"{plural(len(made), 'suggestion')} for {queue.reviewer}, by a model")
    yield Note(queue.calibration.describe(queue.reviewer))
    yield Note("None counts as a review until it is accepted.", "muted")
    label = queue.scale.label
    for item, suggestion in made[:10]:
        examples = [f"{review.case} ({label(review.score)})" for review in suggestion.examples]
        rows = [
            ["reply", quoted(queue.review_set.read(item)[0].reply, 200)],
            ["comment", quoted(suggestion.comment, 300)],
            ["judge", f"{suggestion.judge} gave {label(round(suggestion.judge_score, 2))}"],
            ["drew on", listed(examples, 5) or "no reviews"],
        ]
        yield Detail("SUGGESTED", f"{item.case}: {label(suggestion.score)}", "muted", rows)
    if len(made) > 10:
        yield Note(f"The page and the JSON format have {len(made) - 10:,} more.", "muted")


def suggestion_data(queue: Queue, made: Sequence[tuple[Item, Suggestion]]) -> dict[str, Any]:
    """Suggestions as JSON data. No row has a `score`, so none can be imported as a review."""
    rows = [
        {
            "case": item.case,
            "variant": item.variant.label,
            "try": item.number,
            "reply_id": item.key,
            "suggested_score": suggestion.score,
            "suggested_comment": suggestion.comment,
            "judge": suggestion.judge,
            "judge_score": suggestion.judge_score,
            "drew_on": [
                {"case": review.case, "reply_id": review.key, "score": review.score}
                for review in suggestion.examples
            ],
        }
        for item, suggestion in made
    ]
    return {
        "reviewer": queue.reviewer,
        "scale": queue.scale.name,
        "method": queue.calibration.method,
        "note": queue.calibration.describe(queue.reviewer),
        "suggestions": rows,
    }
