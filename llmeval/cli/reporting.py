"""The commands that read runs back: report, export, compare, runs and delete."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from llmeval.cli.options import EXIT_CODES, HERE, ProjectPath, RunName
from llmeval.core.errors import ConfigError, plural

if TYPE_CHECKING:
    from llmeval.reports.blocks import Block
    from llmeval.reports.preference import Contest


ReportFormat = StrEnum("ReportFormat", ["terminal", "md", "html", "junit", "json"])
CompareFormat = StrEnum("CompareFormat", ["terminal", "md", "html", "json"])
ExportFormat = StrEnum("ExportFormat", ["jsonl", "csv", "baseline"])
Format = TypeVar("Format", bound=StrEnum)

_SUFFIXES = {".xml": "junit", ".htm": "html", ".markdown": "md"}
_FORMAT = typer.Option("--format", help="Default: by the ending of -o's file, or else the first.")
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Write to this file.", dir_okay=False),
]
Limit = Annotated[int, typer.Option(metavar="N", min=0, help="Explain up to this many cases.")]


def report(
    run: RunName = None,
    every: Annotated[
        bool, typer.Option("--all", help="List every run, and exit by the overall verdict.")
    ] = False,
    form: Annotated[ReportFormat | None, _FORMAT] = None,
    output: Output = None,
    limit: Limit = 10,
    path: ProjectPath = HERE,
) -> None:
    """Show a run: its verdict, its statistics, and what failed and why."""
    from llmeval.core.rules import worst
    from llmeval.reports import outline, summarize
    from llmeval.store import Store

    with Store(path) as store:
        chosen = store.run(run)
        history = [summarize(store, each) for each in store.runs()]
        [summary] = [each for each in history if each.run.id == chosen.id]
        overall = worst(each.verdict for each in history)
        runs = len(history) if every else outline.LIMIT
        match chosen_format(ReportFormat, form, output):
            case "json":
                from llmeval.reports.records import report_json

                listed = history if every or run is None else [summary]
                write(report_json(summary.verdict, overall, listed), output)
            case "junit":
                from llmeval.reports.junit import junit

                write(junit(store, history if every else [summary]), output)
            case "html":
                from llmeval.reports.html import report_page

                write(report_page(store, summary, history), output)
            case "md":
                show(outline.comment_blocks(store, summary, history, limit, runs), "md", output)
            case _:
                show(
                    outline.screen_blocks(store, summary, history, limit, runs), "terminal", output
                )
    raise typer.Exit(EXIT_CODES[overall if every else summary.verdict])


def export(
    run: RunName = None,
    form: Annotated[ExportFormat | None, _FORMAT] = None,
    output: Output = None,
    path: ProjectPath = HERE,
) -> None:
    """Write a run's tries, one to a row, or a baseline file for "compare"."""
    from llmeval.reports import pairing, records
    from llmeval.store import Store

    with Store(path) as store:
        chosen = store.run(run)
        tries = records.try_records(store, chosen)
        match chosen_format(ExportFormat, form, output):
            case "baseline":
                write(pairing.baseline_text(store, chosen), output)
            case "csv":
                # Without a byte-order mark, Excel misreads everything outside ASCII.
                write(records.csv_lines(records.COLUMNS, tries), output, "utf-8-sig")
            case _:
                write(records.json_lines(tries), output)


def compare(
    before: Annotated[
        str | None,
        typer.Argument(
            metavar="[BEFORE]",
            help="RUN, RUN:VARIANT or a baseline file. Default: the run before the latest.",
        ),
    ] = None,
    after: Annotated[
        str | None, typer.Argument(metavar="[AFTER]", help="Likewise. Default: the latest run.")
    ] = None,
    gate: Annotated[
        bool,
        typer.Option(
            "--fail-on-regression",
            help="Exit 1 on a significant regression, and 3 if one could have gone unseen.",
        ),
    ] = False,
    judge: Annotated[
        bool, typer.Option("--judge", help="Also ask a judge which reply is better, case by case.")
    ] = False,
    rubric: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What makes one better.")
    ] = None,
    judge_model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the setting judge_model.")
    ] = None,
    form: Annotated[CompareFormat | None, _FORMAT] = None,
    output: Output = None,
    limit: Limit = 10,
    path: ProjectPath = HERE,
) -> None:
    """Say whether a change helped, and whether that is more than noise."""
    from llmeval.reports import changes, compare, pairing, records
    from llmeval.store import Store

    judged = bool(judge or rubric or judge_model)
    files_only = all(name and Path(name).is_file() for name in (before, after))
    contests, warnings = list["Contest"](), list[str]()
    with Store(None if files_only and not judged else path) as store:
        result = compare.compare(*pairing.find_sides(store, before, after))
        if judged:
            from llmeval.api.preference import judge_comparisons

            contests, warnings = judge_comparisons(store, result, rubric, judge_model)
    if (chosen := chosen_format(CompareFormat, form, output)) == "json":
        write(records.comparison_json(result, contests), output)
    else:
        blocks = changes.comparison_blocks(result, limit, contests, gate=gate)
        show(blocks, chosen, output)
    for warning in warnings:
        typer.echo(f"Note: {warning}", err=True)
    if gate or not (contests or any(pair.scored_cases for pair in result.pairs)):
        raise typer.Exit(EXIT_CODES[changes.gate_verdict(result, contests)])
    if any(contest.errors for contest in contests):
        raise typer.Exit(EXIT_CODES["inconclusive"])


def runs(path: ProjectPath = HERE) -> None:
    """List the stored runs."""
    from llmeval.reports import summarize, tables
    from llmeval.store import Store

    with Store(path) as store:
        store.run()  # explains that there are none
        show([tables.run_table([summarize(store, run) for run in store.runs()])], "terminal", None)


def delete(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN]...", help="The runs' numbers.")
    ] = None,
    keep: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Delete all but the last N runs.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask at a terminal.")] = False,
    path: ProjectPath = HERE,
) -> None:
    """Delete runs with their replies. Reviews stay."""
    from llmeval.reports.wording import listed
    from llmeval.store import Store

    if bool(names) == (keep is not None):
        raise ConfigError('Name runs, as in "llmeval delete 3 4", or else give "--keep N".')
    with Store(path) as store:
        doomed = (
            [store.run(name) for name in names] if names else store.runs()[: -(keep or 0) or None]
        )
        ids = [str(number) for number in sorted({run.id for run in doomed})]
        what = plural(len(ids), "run") + (f" ({listed(ids, 10)})" if ids else "")
        if ids and not yes and sys.stdin.isatty():
            typer.confirm(f"Delete {what} for good?", abort=True, err=True)
        store.delete(doomed)
    typer.echo(f"Deleted {what}.")


COMMANDS: list[Callable[..., None]] = [report, compare, export, runs, delete]


def chosen_format(formats: type[Format], given: Format | None, output: Path | None) -> str:
    """The format that was asked for, or that the file's ending suggests, or else the first."""
    suffix = output.suffix.lower() if output else ""
    suggested = _SUFFIXES.get(suffix, suffix[1:])
    return str(given or formats.__members__.get(suggested) or next(iter(formats)))


def show(blocks: "Iterable[Block]", form: str, output: Path | None) -> None:
    """Write blocks as `terminal`, `md` or `html`."""
    if form == "md":
        from llmeval.reports.markdown import markdown

        write(markdown(blocks), output)
    elif form == "html":
        from llmeval.reports.html import blocks_page

        write(blocks_page(blocks), output)
    else:
        from llmeval.reports import terminal

        terminal.show(blocks, buffer := io.StringIO() if output else None)
        if buffer:
            write(iter([buffer.getvalue()]), output)


def write(parts: Iterator[str], output: Path | None, encoding: str = "utf-8") -> None:
    """Write text to a file, or as UTF-8 to standard output whatever the console's encoding."""
    parts = chain([next(parts, "")], parts)  # a refusal comes before the file is emptied
    if output is not None and str(output) != "-":
        try:
            output.parent.mkdir(parents=True, exist_ok=True)
            with output.open("w", encoding=encoding, errors="replace", newline="") as file:
                file.writelines(parts)
        except OSError as error:
            raise ConfigError(f"Cannot write {output}: {error.strerror}.") from None
        typer.echo(f"Wrote {output}.", err=True)
    elif sys.stdout.isatty():
        from llmeval.reports.wording import visible

        sys.stdout.writelines(visible(part.replace("\r\n", "\n"), keep="\n") for part in parts)
    else:
        sys.stdout.buffer.writelines(part.encode(errors="replace") for part in parts)
        sys.stdout.buffer.flush()
