"""`llmeval review open`: starts `llmeval view` at the review queue."""

from typing import Annotated

import typer

from llmeval.cli.options import HERE, ProjectPath
from llmeval.cli.review.options import FromMetric, Overrides, Run, Sample, Scale, checked_overrides
from llmeval.cli.view import Browser, Port, serve_application


def open_page(
    overrides: Overrides = None,
    reviewer: Annotated[str | None, typer.Option(metavar="NAME", help="Default: you.")] = None,
    scale: Scale = None,
    sample: Sample = None,
    metric: FromMetric = None,
    blind: Annotated[bool, typer.Option(help="Hide which model wrote a reply.")] = True,
    browser: Browser = True,
    port: Port = 0,
    run: Run = None,
    path: ProjectPath = HERE,
) -> None:
    """Review a run's replies in your browser.

    Each review is saved at once.

    \b
    llmeval review
    llmeval review --reviewer ann --scale pass/fail --sample 50
    llmeval review --run 3 --no-browser --port 8123
    """
    from llmeval.api.viewing import Reviewing

    reviewing = Reviewing(reviewer, scale, metric, checked_overrides(overrides), blind)
    serve_application(path, reviewing, run, sample, to_review=True, browser=browser, port=port)
