"""`llmeval review agreement`: reports how well metrics and reviewers agree."""

from typing import Annotated

import typer

from llmeval.cli.options import HERE, ProjectPath
from llmeval.cli.output import (
    FORMAT,
    BlocksFormat,
    Output,
    chosen_format,
    show,
    write,
)
from llmeval.cli.review.options import Reviewer, Run


def agreement(
    reviewer: Reviewer = None,
    pass_at: Annotated[
        float | None, typer.Option(metavar="SCORE", help="People's lowest score that passes.")
    ] = None,
    form: Annotated[BlocksFormat | None, FORMAT] = None,
    output: Output = None,
    run: Run = None,
    path: ProjectPath = HERE,
) -> None:
    """Say how well metrics and reviewers agree with each other.

    \b
    llmeval review agreement
    llmeval review agreement --reviewer ann --pass-at 4
    llmeval review agreement -o agreement.html
    """
    from llmeval.api.review_sets import open_review_set
    from llmeval.reports.records import json_document
    from llmeval.review import agreement, outline
    from llmeval.review.reviewers import known_reviewer

    with open_review_set(path, run) as review_set:
        name = known_reviewer(reviewer, review_set.reviews()) if reviewer else None
        found = agreement.agreement(review_set, name, pass_at)
    if (chosen := chosen_format(BlocksFormat, form, output)) == "json":
        write(json_document(found), output)
    else:
        show(outline.agreement_blocks(found, for_page=chosen == "html"), chosen, output)
