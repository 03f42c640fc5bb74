"""`llmeval review` and its commands: open, import, export, suggest and agreement."""

import contextlib
import signal
from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from llmeval.cli.options import EXIT_CODES, HERE, INTERRUPTED, ProjectPath
from llmeval.cli.output import (
    FORMAT,
    BlocksFormat,
    Output,
    chosen_format,
    say,
    show,
    write,
    write_csv,
)
from llmeval.config import has_settings
from llmeval.core.errors import ConfigError, plural, shown

if TYPE_CHECKING:
    from llmeval.review.items import ReviewSet

DRAFTED = 200  # replies that one command pays for, unless told otherwise

SheetFormat = StrEnum("SheetFormat", ["csv", "jsonl"])
SuggestFormat = StrEnum("SuggestFormat", ["terminal", "json"])

Run = Annotated[str | None, typer.Option("--run", metavar="RUN", help="Default: the latest.")]
Reviewer = Annotated[str | None, typer.Option(metavar="NAME", help="Whose reviews.")]
Scale = Annotated[
    str | None, typer.Option("--scale", metavar="SCALE", help="pass/fail, 1-5, 0-100 and so on.")
]
FromMetric = Annotated[
    str | None, typer.Option(metavar="NAME", help="Suggest from this metric's scores, at no cost.")
]
Sample = Annotated[
    int | None,
    typer.Option(
        metavar="N", min=2, max=10**9, help="Draw N random tries per variant, to review first."
    ),
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[OVERRIDE]...", help="Such as judge_model=NAME or budget=1."),
]


class _OpensByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        bare = not args or "=" in args[0] or (args[0].startswith("-") and args[0] != "--help")
        return super().parse_args(ctx, ["open", *args] if bare else args)


app = typer.Typer(
    cls=_OpensByDefault,
    help="""Score replies yourself, and see how far a judge agrees.

    With no command, it opens the review page.

    \b
    llmeval review --reviewer ann --sample 50
    llmeval review agreement --pass-at 4
    """,
    rich_markup_mode=None,
)


@contextlib.contextmanager
def _review_set(
    path: Path, run: str | None, sample: int | None = None, *, needed: bool = True
) -> Iterator["ReviewSet"]:
    """Unless a run is `needed`, a project without any will do."""
    from llmeval.review import sampling
    from llmeval.review.items import ReviewSet
    from llmeval.store import Store

    with Store(path, create=not needed and has_settings(path)) as store:
        found = ReviewSet(store, store.run(run) if needed or run or store.runs() else None)
        if needed and not found.items:
            raise ConfigError('The run has no replies to review. Name another with "--run".')
        if sample:
            sampling.draw(found, sample)
        yield found


def _checked(overrides: list[str] | None) -> list[str]:
    if word := next((text for text in overrides or () if "=" not in text), None):
        raise ConfigError(
            f'{shown(word)} is not an override such as "judge_model=NAME". Put a command straight '
            'after "review", and a run after "--run".'
        )
    return overrides or []


@app.command("open")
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
    from llmeval.api.reviewing import serve
    from llmeval.review.queue import Queue

    def ready(link: str, door: Path) -> None:
        typer.echo(link)
        say(f"Reviewing as {queue.reviewer}. Keep this link to yourself. Stop with Ctrl-C.")
        if browser:  # some browsers do not return until they are closed
            threading.Thread(target=webbrowser.open, args=[door.as_uri()], daemon=True).start()

    texts = _checked(overrides)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with _review_set(path, run, sample) as review_set:
        queue = Queue(
            review_set, getpass.getuser() if reviewer is None else reviewer, scale, metric
        )
        with contextlib.suppress(KeyboardInterrupt):
            wait_for(serve(queue, texts, blind=blind, port=port, ready=ready, notify=say))


@app.command("import")
def import_file(
    file: Annotated[Path, typer.Argument(help="CSV, TSV, Excel, JSON, JSON Lines or YAML.")],
    scale: Scale = None,
    reviewer: Annotated[str | None, typer.Option(metavar="NAME", help="For blank cells.")] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="A worksheet.")] = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="Such as cp1252.")] = None,
    run: Run = None,
    path: ProjectPath = HERE,
) -> None:
    """Store every review in a file, or none.

    It needs the columns case, reviewer and score, and may have comment, try and variant.

    \b
    llmeval review import sheet.csv
    llmeval review import scores.xlsx --reviewer ann --scale 1-10
    """
    from llmeval.reports.wording import inert
    from llmeval.review.importing import Importer

    with _review_set(path, run, needed=False) as review_set:
        typer.echo(inert(Importer(review_set, scale, reviewer).load(file, sheet, encoding)))


@app.command()
def export(
    pending: Annotated[bool, typer.Option("--pending", help="A sheet to fill in.")] = False,
    history: Annotated[bool, typer.Option("--history", help="Also corrected entries.")] = False,
    reviewer: Reviewer = None,
    scale: Scale = None,
    sample: Sample = None,
    form: Annotated[SheetFormat | None, FORMAT] = None,
    output: Output = None,
    run: Annotated[str | None, typer.Option("--run", metavar="RUN", help="Only this.")] = None,
    path: ProjectPath = HERE,
) -> None:
    """Write the reviews, or the pending replies, as a sheet.

    \b
    llmeval review export -o reviews.csv
    llmeval review export --pending --reviewer ann -o sheet.csv
    llmeval review export --sample 50 --scale pass/fail -o sheet.csv
    """
    from llmeval.reports import records
    from llmeval.review import queue, sheets
    from llmeval.review.reviewers import known_reviewer

    pending = pending or bool(sample)
    if history if pending else scale:
        raise ConfigError('"--scale" goes with "--pending", and "--history" without it.')
    chosen = chosen_format(SheetFormat, form, output)
    with _review_set(path, run, sample, needed=pending) as review_set:
        if output and output.is_file():
            sheets.refuse_unimported(review_set, output)
        columns: tuple[str, ...] = sheets.PENDING if pending else sheets.COLUMNS
        if pending:
            own = queue.Queue(review_set, reviewer or "anyone", scale)
            items = (item for item in own.pending() if not sample or item.key in own.sample)
            if not reviewer:
                items = (i for i in items if not own.settled(review_set.reviews(key=i.key)))
            rows = sheets.pending_rows(
                review_set, items, own.reviewer if reviewer else "", own.scale
            )
        else:
            name = reviewer and known_reviewer(reviewer, review_set.reviews())
            reviews = review_set.tables.entries() if history else review_set.reviews()
            of_run = (r for r in reviews if not run or r.key in review_set.by_key)
            rows = sheets.review_rows(r for r in of_run if not name or r.reviewer == name)
        if chosen == "csv":
            write_csv(records.csv_lines(columns, rows), output)
        else:
            write(records.json_lines(rows), output)


@app.command()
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
    from llmeval.api.reviewing import Drafting
    from llmeval.reports.records import json_document
    from llmeval.reports.wording import dollars
    from llmeval.review import outline
    from llmeval.review.queue import Queue
    from llmeval.review.reviewers import known_reviewer

    texts, failures = _checked(overrides), []
    chosen = chosen_format(SuggestFormat, form, output)
    with _review_set(path, run) as review_set:
        queue = Queue(review_set, known_reviewer(reviewer, review_set.reviews()), scale, metric)
        items = [item for item in queue.pending() if item.key not in queue.sample]
        if not metric:
            drafting, most = Drafting(queue, texts, say), DRAFTED if limit is None else limit
            try:
                failures = wait_for(drafting.draft(items, limit=most, again=again))
            except KeyboardInterrupt:
                say("Interrupted. The drafts so far are stored.")
                raise typer.Exit(INTERRUPTED) from None
            say(f"Made {plural(drafting.paid[0], 'call')}; cost: {dollars(drafting.paid[1])}.")
        found = ((item, s) for item in items if (s := queue.suggestion(item)))
        made = list(islice(found, limit if metric else None))
        if chosen == "json":
            write(json_document(outline.suggestion_data(queue, made)), output)
        else:
            show(outline.suggestion_blocks(queue, made), chosen, output)
    for reason, count in Counter(failures).most_common(3):
        say(f"{plural(count, 'draft')} failed: {reason}")
    if metric:
        say('To see them in the page, give "llmeval review" the same "--metric".')
    elif left := len(items) - len(made):
        say(f"No suggestion yet for {plural(left, 'reply')}.")
    raise typer.Exit(EXIT_CODES["inconclusive" if failures else "pass"])


@app.command()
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
    from llmeval.reports.records import json_document
    from llmeval.review import agreement, outline
    from llmeval.review.reviewers import known_reviewer

    with _review_set(path, run) as review_set:
        name = known_reviewer(reviewer, review_set.reviews()) if reviewer else None
        found = agreement.agreement(review_set, name, pass_at)
    if (chosen := chosen_format(BlocksFormat, form, output)) == "json":
        write(json_document(found), output)
    else:
        show(outline.agreement_blocks(found), chosen, output)
