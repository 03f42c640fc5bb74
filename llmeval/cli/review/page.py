"""`llmeval review open`: serves the review page until it is interrupted."""

import contextlib
import signal
from pathlib import Path
from typing import Annotated

import typer

from llmeval.cli.options import HERE, ProjectPath
from llmeval.cli.output import (
    say,
)
from llmeval.cli.review.options import FromMetric, Overrides, Run, Sample, Scale, checked_overrides


def open_page(
    overrides: Overrides = None,
    reviewer: Annotated[str | None, typer.Option(metavar="NAME", help="Default: you.")] = None,
    scale: Scale = None,
    sample: Sample = None,
    metric: FromMetric = None,
    blind: Annotated[bool, typer.Option(help="Hide which model wrote a reply.")] = True,
    browser: Annotated[bool, typer.Option(help="Open the page, besides printing its link.")] = True,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0: any.")] = 0,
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
    import getpass
    import threading
    import webbrowser

    from llmeval.api.blocking import wait_for
    from llmeval.api.review_sets import open_review_set
    from llmeval.api.reviewing import serve
    from llmeval.review.queue import Queue

    def ready(link: str, redirect_file: Path) -> None:
        typer.echo(link)
        say(f"Reviewing as {queue.reviewer}. Keep this link to yourself. Stop with Ctrl-C.")
        if browser:  # some browsers do not return until they are closed
            threading.Thread(
                target=webbrowser.open, args=[redirect_file.as_uri()], daemon=True
            ).start()

    texts = checked_overrides(overrides)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with open_review_set(path, run, sample) as review_set:
        name = getpass.getuser() if reviewer is None else reviewer
        queue = Queue(review_set, name, scale, metric)
        with contextlib.suppress(KeyboardInterrupt):
            wait_for(serve(queue, texts, blind=blind, port=port, ready=ready, notify=say))
