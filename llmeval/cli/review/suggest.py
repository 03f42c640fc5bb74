"""`llmeval review suggest`: drafts reviews in one reviewer's manner."""

from collections import Counter
from enum import StrEnum
from typing import Annotated

import typer

from llmeval.cli.options import EXIT_CODES, HERE, INTERRUPTED, ProjectPath
from llmeval.cli.output import (
    FORMAT,
    Output,
    chosen_format,
    say,
    show,
    write,
)
from llmeval.cli.review.options import FromMetric, Overrides, Run, Scale, checked_overrides
from llmeval.core.errors import plural

DRAFTED = 200  # replies that one command pays for, unless told otherwise

SuggestFormat = StrEnum("SuggestFormat", ["terminal", "json"])


def suggest(
    reviewer: Annotated[str, typer.Option(metavar="NAME", help="In whose manner.")],
    overrides: Overrides = None,
    metric: FromMetric = None,
    limit: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help=f"Default: {DRAFTED} new drafts; all of a metric's."),
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Redo drafts that newer reviews would change.")
    ] = False,
    scale: Scale = None,
    form: Annotated[SuggestFormat | None, FORMAT] = None,
    output: Output = None,
    run: Run = None,
    path: ProjectPath = HERE,
) -> None:
    """Draft reviews of pending replies, in a reviewer's manner.

    Exits 3 if the judge left any undrafted.

    \b
    llmeval review suggest --reviewer ann budget=1
    llmeval review suggest --reviewer ann --metric quality
    """
    from llmeval.api.blocking import wait_for
    from llmeval.api.review_sets import open_review_set
    from llmeval.api.reviewing import Drafting
    from llmeval.reports.records import json_document
    from llmeval.reports.wording import dollars
    from llmeval.review import outline
    from llmeval.review.queue import Queue
    from llmeval.review.reviewers import known_reviewer

    texts, failures = checked_overrides(overrides), []
    chosen = chosen_format(SuggestFormat, form, output)
    with open_review_set(path, run) as review_set:
        queue = Queue(review_set, known_reviewer(reviewer, review_set.reviews()), scale, metric)
        if not metric:
            drafting = Drafting(queue, texts, say)
            most = DRAFTED if limit is None else limit
            items = queue.open_to_suggestions()
            try:
                failures = wait_for(drafting.draft(items, limit=most, again=again))
            except KeyboardInterrupt:
                say("Interrupted. The drafts so far are stored.")
                raise typer.Exit(INTERRUPTED) from None
            calls, cost = drafting.paid
            say(f"Made {plural(calls, 'call')}; cost: {dollars(cost)}.")
        made = queue.suggestions(queue.open_to_suggestions(), limit if metric else None)
        if chosen == "json":
            write(json_document(outline.suggestion_data(queue, made)), output)
        else:
            show(outline.suggestion_blocks(queue, made), chosen, output)
    for reason, count in Counter(failures).most_common(3):
        say(f"{plural(count, 'draft')} failed: {reason}")
    if metric:
        say('To see them in the page, give "llmeval review" the same "--metric".')
    elif left := queue.count_open_to_suggestions() - len(made):
        say(f"No suggestion yet for {plural(left, 'reply')}.")
    raise typer.Exit(EXIT_CODES["inconclusive" if failures else "pass"])
