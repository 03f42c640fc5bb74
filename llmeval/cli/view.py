"""`llmeval view`: serves the local application until it is interrupted."""

import contextlib
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from llmeval.cli.options import HERE, ProjectPath
from llmeval.cli.output import say

if TYPE_CHECKING:
    from llmeval.api.viewing import Reviewing

Browser = Annotated[bool, typer.Option(help="Open the page, besides printing its link.")]
Port = Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0: its usual one.")]


def view(
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="Open this run. Default: the list.")
    ] = None,
    reviewer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who reviews. Default: you.")
    ] = None,
    scale: Annotated[
        str | None, typer.Option("--scale", metavar="SCALE", help="For reviews, such as 1-5.")
    ] = None,
    browser: Browser = True,
    port: Port = 0,
    path: ProjectPath = HERE,
) -> None:
    """Browse, compare and review runs in your browser.

    \b
    llmeval view
    llmeval view latest
    llmeval view --no-browser --port 8123
    """
    from llmeval.api.viewing import Reviewing
    from llmeval.review.scales import ReviewScale

    if scale:
        ReviewScale.parse(scale)  # so that a slip is refused here, and not in the page
    serve_application(path, Reviewing(reviewer, scale), run, browser=browser, port=port)


def serve_application(
    path: Path,
    reviewing: "Reviewing",
    run: str | None,
    sample: int | None = None,
    *,
    to_review: bool = False,
    browser: bool,
    port: int,
) -> None:
    """With `to_review`, the run's queue is read first, so that a wrong option is refused here."""
    import threading
    import webbrowser

    from llmeval.api.blocking import wait_for
    from llmeval.api.review_sets import open_review_set
    from llmeval.api.viewing import serve

    def ready(link: str, redirect_file: Path) -> None:
        typer.echo(link)
        who = f"Reviewing as {page.queue.reviewer}. " if page else ""
        say(f"{who}Keep this link to yourself. Stop with Ctrl-C.")
        if browser:  # some browsers do not return until they are closed
            threading.Thread(
                target=webbrowser.open, args=[redirect_file.as_uri()], daemon=True
            ).start()

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.ExitStack() as stack:
        page = None
        if to_review:
            page = reviewing.page(
                stack.enter_context(open_review_set(path, run, sample, notify=say)), say
            )
        with contextlib.suppress(KeyboardInterrupt):
            wait_for(serve(path, reviewing, run=run, page=page, port=port, ready=ready, notify=say))
