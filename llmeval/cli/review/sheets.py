"""`llmeval review import` and `export`: reviews to and from spreadsheets."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from llmeval.cli.options import HERE, ProjectPath
from llmeval.cli.output import (
    FORMAT,
    Output,
    chosen_format,
    write,
    write_csv,
)
from llmeval.cli.review.options import Reviewer, Run, Sample, Scale
from llmeval.core.errors import ConfigError

SheetFormat = StrEnum("SheetFormat", ["csv", "jsonl"])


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
    from llmeval.api.review_sets import open_review_set
    from llmeval.reports.wording import inert
    from llmeval.review.importing import Importer

    with open_review_set(path, run, needs_run=False) as review_set:
        typer.echo(inert(Importer(review_set, scale, reviewer).load(file, sheet, encoding)))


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
    from llmeval.api.review_sets import open_review_set
    from llmeval.reports import records
    from llmeval.review import sheets

    pending = pending or bool(sample)
    if (pending and history) or (scale and not pending):
        raise ConfigError('"--scale" goes with "--pending", and "--history" without it.')
    chosen = chosen_format(SheetFormat, form, output)
    with open_review_set(path, run, sample, needs_run=pending) as review_set:
        if output and output.is_file():
            sheets.refuse_unimported(review_set, output)
        if pending:
            rows = sheets.pending_rows(review_set, reviewer, scale, only_sample=bool(sample))
        else:
            rows = sheets.review_rows(review_set, reviewer, history=history, only_run=bool(run))
        if chosen == "csv":
            columns = sheets.PENDING if pending else sheets.COLUMNS
            write_csv(records.csv_lines(columns, rows), output)
        else:
            write(records.json_lines(rows), output)
