"""A summary's numbers as tables. A table with nothing to say is left out."""

from collections.abc import Iterator, Sequence

from llmeval.analysis.entries import stops_early
from llmeval.analysis.summary import ScoreSummary, Summary, VariantSummary
from llmeval.core.errors import listed, plural
from llmeval.core.types import STEP_LIMIT
from llmeval.reports import wording
from llmeval.reports.blocks import Block, Heading, Note, Table
from llmeval.reports.wording import number, percent


def rate(pass_rate: float | None, scored: int, cases: int) -> str:
    """A pass rate, never bare where some cases have no score."""
    return percent(pass_rate) + (f" ({scored:,} of {cases:,} scored)" if scored < cases else "")


def shown_variants(summary: Summary, limit: int) -> list[VariantSummary]:
    """Variants by rank; of too many, the leaders and then those that did not pass."""
    labels = [place.label for ranking in summary.rankings for place in ranking.places]
    ranks = {label: index for index, label in enumerate(labels)}
    ranked = sorted(summary.variants, key=lambda v: ranks.get(v.info.label, len(ranks)))
    order = sorted(
        range(len(ranked)), key=lambda i: i >= limit // 3 and ranked[i].verdict == "pass"
    )
    return [ranked[index] for index in sorted(order[:limit])]


def variant_row(variant: VariantSummary) -> dict[str, str]:
    """A variant's headline figures. One whose metrics only give values has no rate."""
    cases, graded = variant.cases, variant.scored_cases or not variant.ungraded_tries
    return {
        "Variant": variant.info.name + ("" if variant.gating else " (not gating)"),
        "Verdict": variant.verdict.upper(),
        "Cases": f"{cases.passed:,}/{cases.total:,}" if graded else "-",
        "Pass rate": rate(variant.pass_rate, variant.scored_cases, cases.total) if graded else "-",
        "95% interval": wording.percent_range(variant.interval),
        "Errors": f"{variant.tries.errors:,}",
    }


def variant_table(summary: Summary, limit: int) -> Iterator[Block]:
    """A row for each variant."""
    rows = [
        variant_row(variant) | {"Cut off": f"{cut:,}" if (cut := variant.truncated_tries) else "-"}
        for variant in shown_variants(summary, limit)
    ]
    if rows:
        yield Table.of(rows, names=2)
    if (more := len(summary.variants) - limit) > 0:
        command = f"llmeval report {summary.run.id} --limit {len(summary.variants)}"
        yield Note(f'{plural(more, "more variant")}. See them with "{command}".', "muted")


def reliability_table(variants: Sequence[VariantSummary]) -> Iterator[Block]:
    """pass@k, pass^k and flaky cases, where cases have several tries that do not all agree."""
    variants = [variant for variant in variants if max(variant.pass_at_k, default=0) > 1]
    if all(variant.flaky_cases == 0 for variant in variants):
        return
    rows = [
        {
            "Variant": variant.info.name,
            "k": str(k := max(variant.pass_at_k)),
            "pass@k": percent(variant.pass_at_k[k]),
            "pass^k": percent(variant.pass_all_k[k]),
            "Flaky cases": "-" if variant.flaky_cases is None else f"{variant.flaky_cases:,}",
            "Errors": f"{variant.tries.errors:,}",
        }
        for variant in variants
    ]
    yield Heading("Reliability: any of k tries passes (pass@k), or all do (pass^k)")
    yield Table.of(rows)
    if any(stops_early(variant.info) for variant in variants):
        yield Note(
            "Rates are corrected for early stopping. Flaky cases and larger k are withheld.",
            "muted",
        )


def _score_rows(score: ScoreSummary, name: str) -> Iterator[dict[str, str]]:
    mean = "-" if score.mean is None else number(score.mean)
    if score.scale:
        mean += f" ({number(score.scale[0])} to {number(score.scale[1])})"
    interval = None if score.mean is None else score.interval
    graded = score.tries.passed + score.tries.failed
    if score.name == STEP_LIMIT:  # only a try that reaches it has this score
        name, graded = f"{name} (reached in {plural(graded, 'try')})", 0
    yield {
        "Metric": name,
        "Passed": f"{score.tries.passed:,}/{graded:,}" if graded else "-",
        "Mean": mean,
        "95% interval": " to ".join(map(number, interval)) if interval else "-",
        "Errors": f"{score.tries.errors:,}" if score.tries.errors else "-",
        "Split votes": f"{score.split_votes:,}" if score.panel else "-",
    }
    for part in score.criteria:
        yield from _score_rows(part, f"› {part.name}")
    for member in score.panel:
        yield next(_score_rows(member, f"› by {member.name}"))


def score_table(variants: Sequence[VariantSummary], limit: int) -> Iterator[Block]:
    """Each metric, criterion and panel member, where that adds to the pass rate."""
    rows = []
    for variant in variants:
        scores = variant.scores
        if len(scores) > 1 or any(
            score.scale or score.panel or not score.gating for score in scores
        ):
            own = [
                row
                for score in scores
                for row in _score_rows(
                    score, score.name + ("" if score.gating else " (not gating)")
                )
            ]
            rows += [{"Variant": "" if i else variant.info.name, **r} for i, r in enumerate(own)]
    if rows:
        yield Heading("Metrics")
        yield Table.of(rows[:limit], names=2)
    if len(rows) > limit:
        yield Note(f"{plural(len(rows) - limit, 'more row')} in the JSON report.", "muted")
    yield from _remarks(variants)


def _remarks(variants: Sequence[VariantSummary]) -> Iterator[Note]:
    """The worst that each non-gating metric said, which appears nowhere else if the cases pass."""
    aside = [(s, v) for v in variants if v.gating for s in v.scores if not s.gating]
    aside.sort(key=lambda pair: -(pair[0].normalized or 0))
    remarks = {}
    for score, variant in aside:
        where = f" in {variant.info.name}" if len(variants) > 1 else ""
        if score.lowest_reason:
            remarks[f"Lowest {score.name}"] = score.lowest_case + where, score.lowest_reason
        if score.first_error:
            remarks[f"Error in {score.name}"] = score.first_error_case + where, score.first_error
    for what, (case, reason) in list(remarks.items())[:6]:
        yield Note(f"{what}, on case {case}: {wording.shortened(reason, 300)}", "muted")


def usage_table(variants: Sequence[VariantSummary]) -> Iterator[Block]:
    """Latency, tokens and cost, where a model was called."""
    rows = [
        {
            "Variant": variant.info.name,
            "p50": wording.seconds(variant.latency_p50),
            "p95": wording.seconds(variant.latency_p95),
            "Tokens in": f"{variant.usage.input_tokens:,}" if variant.usage else "-",
            "Tokens out": f"{variant.usage.output_tokens:,}" if variant.usage else "-",
            "Cost": wording.dollars(variant.cost),
        }
        for variant in variants
        if variant.latency_p95 or (variant.usage and variant.usage.input_tokens)
    ]
    if rows:
        yield Heading("Latency and cost")
        yield Table.of(rows)


def average_table(summary: Summary, limit: int) -> Iterator[Block]:
    """Pass rates by tag, and by whatever groups the variants without just repeating them."""
    rows = []
    for by, averages in summary.averages.items():
        if by != "tag" and not 1 < len(averages) < sum(v.gating for v in summary.variants):
            continue
        ordered = sorted(averages, key=lambda average: -(average.pass_rate or 0))
        if len(ordered) > limit:
            by += f" (top and bottom of {len(ordered):,})"
            del ordered[limit // 2 : -limit // 2]
        rows += [
            {
                "By": "" if index else by,
                "Name": average.name,
                "Cases": f"{average.cases:,}",
                "Pass rate": rate(average.pass_rate, average.scored_cases, average.cases),
                "Errors": f"{average.errors:,}",
            }
            for index, average in enumerate(ordered)
        ]
    if rows:
        yield Heading("Averages")
        yield Table.of(rows, names=2)


def confusion_tables(variants: Sequence[VariantSummary]) -> Iterator[Block]:
    """Expected labels down and given ones across, for each variant that confused any."""
    for variant in variants:
        if (matrix := variant.confusion) and variant.tries.failed:
            yield Heading(f"Labels given by {variant.info.name}")
            figures = zip(matrix.precision, matrix.recall, matrix.f1, strict=True)
            yield Table(
                ["Expected", *matrix.labels, "(other)", "Precision", "Recall", "F1"],
                [
                    [label, *(f"{count:,}" for count in counts), *map(percent, shares)]
                    for label, counts, shares in zip(
                        matrix.labels, matrix.counts, figures, strict=True
                    )
                ],
            )
            yield Note(f"Macro F1: {percent(matrix.macro_f1)}.", "muted")


def run_table(history: Sequence[Summary]) -> Table:
    """A row for each run. A star after its commit means that the tree had other changes."""
    rows = []
    for summary in history:
        run, gating = summary.run, [variant for variant in summary.variants if variant.gating]
        what = " ".join(run.overrides) or listed(
            list(dict.fromkeys(variant.info.prompt for variant in summary.variants))
        )
        what = run.name or what
        if run.imported:
            what = f"imported: {run.name or run.imported}"
        elif run.continues:
            what = f"continues run {run.continues}: {what}"
        elif run.origin != "run":
            what = f"{run.origin}{f' of {run.source}' if run.source else ':'} {what}"
        rows.append(
            {
                "Run": str(run.id),
                "Started": wording.moment(run.started),
                "Verdict": _outcome(summary),
                "What": wording.clipped(what, 28),
                "Commit": run.commit[:7] + ("*" if run.dirty else "") if run.commit else "-",
                "Cases": f"{sum(v.cases.passed for v in gating):,}"
                f"/{sum(v.cases.total for v in gating):,}",
            }
        )
    return Table.of(rows, names=4 + any(summary.run.commit for summary in history))


def _outcome(summary: Summary) -> str:
    """A race is meant to have losers and to stop early, so it shows no verdict."""
    run = summary.run
    if run.winner:
        return "WINNER"
    word = "NO WINNER" if run.origin == "race" else summary.verdict.upper()
    return word if run.state == "finished" else f"{word} (partial)"
