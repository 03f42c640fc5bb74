"""The commands that read runs back: report, compare, export, import, runs and delete."""

import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from llmeval.cli.options import EXIT_CODES, HERE, ProjectPath, RunName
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
from llmeval.core.errors import ConfigError, plural

if TYPE_CHECKING:
    from llmeval.analysis.preference import PreferenceSummary
    from llmeval.core.runs import RunInfo

ReportFormat = StrEnum("ReportFormat", ["terminal", "md", "html", "junit", "json"])
ExportFormat = StrEnum("ExportFormat", ["jsonl", "csv", "baseline", "cases"])
Limit = Annotated[int, typer.Option(metavar="N", min=0, help="Explain up to this many cases.")]


def report(
    run: RunName = None,
    every: Annotated[
        bool, typer.Option("--all", help="List every run, and exit by the overall verdict.")
    ] = False,
    form: Annotated[ReportFormat | None, FORMAT] = None,
    output: Output = None,
    limit: Limit = 10,
    path: ProjectPath = HERE,
) -> None:
    """Show a run's verdict, statistics and failures.

    Exits 0 on a pass, 1 on a fail, 3 if inconclusive.

    \b
    llmeval report
    llmeval report 3 --limit 50
    llmeval report -o report.html
    llmeval report --format junit > junit.xml
    """
    from llmeval.analysis.summary import standing
    from llmeval.core.rules import worst
    from llmeval.reports import outline, summarize
    from llmeval.store import Store

    with Store(path) as store:
        chosen = store.run(run)
        history = [summarize(store, each) for each in store.runs()]
        [summary] = [each for each in history if each.run.id == chosen.id]
        overall = worst(each.verdict for each in standing(history))
        runs = len(history) if every else outline.LIMIT
        match chosen_format(ReportFormat, form, output):
            case "json":
                from llmeval.reports.records import report_json

                listed = history if every or run is None else [summary]
                write(report_json(summary.verdict, overall, listed), output)
            case "junit":
                from llmeval.reports.junit import junit

                counted = standing(history) if every else []
                write(junit(store, counted or [summary]), output)
            case "html":
                from llmeval.reports.html import report_page

                write(report_page(store, summary, history), output)
            case other:
                blocks = outline.comment_blocks if other == "md" else outline.screen_blocks
                show(blocks(store, summary, history, limit, runs), other, output)
    raise typer.Exit(EXIT_CODES[overall if every else summary.verdict])


def export(
    run: RunName = None,
    form: Annotated[ExportFormat | None, FORMAT] = None,
    failed: Annotated[
        bool, typer.Option("--failed", help="With --format cases: only those that did not pass.")
    ] = False,
    output: Output = None,
    path: ProjectPath = HERE,
) -> None:
    """Write a run as rows of tries, a baseline or a dataset.

    \b
    llmeval export -o tries.csv
    llmeval export 3 > tries.jsonl
    llmeval export --format baseline -o baseline.json
    llmeval export --format cases --failed -o hard.jsonl
    llmeval export 3:large --format cases
    """
    from llmeval.reports import records
    from llmeval.store import Store
    from llmeval.store.baseline import baseline_text

    if form == "cases":
        _export_cases(run, output, path, failed=failed)
        return
    if failed:
        raise ConfigError('"--failed" chooses cases, so it needs "--format cases".')
    with Store(path) as store:
        chosen = store.run(run)
        tries = records.try_records(store, chosen)
        match chosen_format(ExportFormat, form, output):
            case "baseline":
                write(baseline_text(store, chosen), output)
            case "csv":
                write_csv(records.csv_lines(records.COLUMNS, tries), output)
            case _:
                write(records.json_lines(tries), output)


def _export_cases(run: str | None, output: Path | None, path: Path, *, failed: bool) -> None:
    from llmeval.api.exporting import dataset_lines
    from llmeval.cli.overwriting import check_replaceable
    from llmeval.store import Store

    if output and str(output) != "-":
        if output.suffix.lower() != ".jsonl":
            raise ConfigError(f"{output}: cases are written as JSON Lines. End the name in .jsonl.")
        check_replaceable(output, "a dataset")
    with Store(path) as store:
        write(dataset_lines(store, run or "latest", failed=failed), output)


def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A baseline file.")],
    path: ProjectPath = HERE,
) -> None:
    """Store a baseline file as a run, such as one from CI.

    It never counts as the latest run, nor in the overall verdict.

    \b
    llmeval import baseline.json
    """
    from llmeval.reports.wording import command
    from llmeval.store.importing import import_baseline

    number, is_new = import_baseline(file if file.exists() else path / file, path)
    typer.echo(f"Imported as run {number}." if is_new else f"Already imported as run {number}.")
    say(f"Next: {command(f'report {number}', path)}")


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
            help="Exit 1 on a significant regression, and 3 unless all that gated before was "
            "measured again by the same checks.",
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
    form: Annotated[BlocksFormat | None, FORMAT] = None,
    output: Output = None,
    limit: Limit = 10,
    path: ProjectPath = HERE,
) -> None:
    """Say whether a change helped by more than noise.

    \b
    llmeval compare
    llmeval compare 3 7 --judge
    llmeval compare 7:small 7:large
    llmeval compare baseline.json --fail-on-regression
    """
    from llmeval.analysis import compare, pairing
    from llmeval.reports import changes, records
    from llmeval.store import Store

    chosen = chosen_format(BlocksFormat, form, output)
    judged = bool(judge or rubric or judge_model)
    files_only = all(name and Path(name).is_file() for name in (before, after))
    preferences, warnings = list["PreferenceSummary"](), list[str]()
    with Store(None if files_only and not judged else path) as store:
        result = compare.compare(*pairing.find_sides(store, before, after))
        if judged:
            from llmeval.api.preference import judge_comparisons

            preferences, warnings = judge_comparisons(store, result, rubric, judge_model)
    if chosen == "json":
        write(records.comparison_json(result, preferences), output)
    elif chosen == "html":
        from llmeval.reports.html import comparison_page

        write(comparison_page(result, preferences, gate=gate), output)
    else:
        blocks = changes.comparison_blocks(result, limit, preferences, gate=gate)
        show(blocks, chosen, output)
    for warning in warnings:
        say(f"Note: {warning}")
    if gate or not (preferences or any(pair.has_scores for pair in result.pairs)):
        raise typer.Exit(EXIT_CODES[result.verdict_with(preferences)])
    if any(preference.errors for preference in preferences):
        raise typer.Exit(EXIT_CODES["inconclusive"])


def runs(path: ProjectPath = HERE) -> None:
    """List the stored runs."""
    from llmeval.reports import summarize, tables
    from llmeval.store import Store

    with Store(path) as store:
        if not store.runs():
            store.run()  # explains that there are none
        show([tables.run_table([summarize(store, run) for run in store.runs()])])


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
    """Delete runs with their replies. Reviews stay.

    \b
    llmeval delete 3 4
    llmeval delete --keep 10 --yes
    """
    from llmeval.core.errors import listed
    from llmeval.store import Store
    from llmeval.store.batches import jobs_to_collect

    if bool(names) == (keep is not None):
        raise ConfigError('Name runs, as in "llmeval delete 3 4", or else give "--keep N".')
    with Store(path) as store:
        doomed = [store.run(name) for name in names] if names else _older(store.runs(), keep or 0)
        waiting = jobs_to_collect(store)
        for run in [run for run in doomed if run.id in waiting]:
            jobs = f"Run {run.id} has batch jobs to collect ({listed(waiting[run.id], 3)})"
            if names:
                typer.echo(f"{jobs}. They go on, and are billed, unless you cancel them.", err=True)
            else:
                typer.echo(f"{jobs}, so it is kept.", err=True)
                doomed.remove(run)
        ids = [str(number) for number in sorted({run.id for run in doomed})]
        what = plural(len(ids), "run") + (f" ({listed(ids, 10)})" if ids else "")
        if ids and not yes and sys.stdin.isatty():
            typer.confirm(f"Delete {what} for good?", abort=True, err=True)
        store.delete(doomed)
    typer.echo(f"Deleted {what}.")


def _older(history: "list[RunInfo]", keep: int) -> "list[RunInfo]":
    """The runs before the last `keep` that were made here. An import pushes none of those out."""
    own = [run.id for run in history if not run.imported]
    if not keep:
        return history
    return [run for run in history if run.id < own[-keep]] if len(own) >= keep else []


COMMANDS: list[Callable[..., None]] = [report, compare, export, runs, delete]
