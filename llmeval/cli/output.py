"""Where a command's data goes: the choice of format, and a file or standard output."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from llmeval.cli.overwriting import LAST_LINES, check_replaceable, kind_of
from llmeval.core.errors import ConfigError
from llmeval.core.secrets import redact

if TYPE_CHECKING:
    from llmeval.reports.blocks import Block

SCREEN_LINES = 23  # of a terminal's usual 24, one is for the prompt

Format = TypeVar("Format", bound=StrEnum)
BlocksFormat = StrEnum("BlocksFormat", ["terminal", "md", "html", "json"])
ResultFormat = StrEnum("ResultFormat", ["terminal", "md", "json"])
FORMAT = typer.Option("--format", help="Default: by the ending of -o's file, or else the first.")


def _checked(output: Path | None) -> Path | None:
    """Refuse a slip after `-o` before the command does any work, which may cost money."""
    if output and str(output) != "-":
        check_replaceable(output)
    return output


Output = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write to this file.",
        dir_okay=False,
        callback=_checked,
    ),
]

_ENDINGS = {".xml": "junit", ".htm": "html", ".markdown": "md"} | {
    f".{name}": name for name in ("md", "html", "json", "jsonl", "csv", "tsv", "xlsx", "pdf")
}


def chosen_format(formats: type[Format], given: Format | None, output: Path | None) -> str:
    """The format from `--format`, or else from the file's ending, or else the first one."""
    promised = _ENDINGS.get(output.suffix.lower()) if output else None
    if promised and not given and promised not in formats.__members__:
        raise ConfigError(
            f"{output}: this command does not write {promised}. Use another ending, or give "
            f'"--format" with one of {", ".join(formats)}.'
        )
    return str(given or promised or next(iter(formats)))


def result_format(given: ResultFormat | None, output: Path | None, json_kind: str) -> str:
    """The format of a result that costs money. It first checks that `output` may take it."""
    chosen = chosen_format(ResultFormat, given, output)
    if output and str(output) != "-":
        check_replaceable(output, json_kind if chosen == "json" else "a text report")
    return chosen


def say(text: str) -> None:
    """Tell the user something that is not data, on standard error."""
    from llmeval.reports.wording import inert, visible

    print(inert(visible(redact(text), keep="\n")), file=sys.stderr, flush=True)


def show(blocks: "Iterable[Block]", form: str = "terminal", output: Path | None = None) -> None:
    """Write blocks as `terminal`, `md` or `html`."""
    if form == "html":
        from llmeval.reports.html import blocks_page

        write(blocks_page(blocks), output)
        return
    last_line = LAST_LINES[form] if output and str(output) != "-" else ""
    if form == "md":
        from llmeval.reports.markdown import markdown

        write(["".join(markdown(blocks)) + last_line], output)
    else:
        from llmeval.reports.terminal import drawn

        if output:
            write([drawn(blocks) + last_line], output)
        else:
            with _writing(None):
                sys.stdout.write(drawn(blocks, sys.stdout))


def show_one_screen(screens: "Iterable[list[Block]]") -> None:
    """Print the first of some ever shorter screens that fits a terminal, or else the last."""
    from llmeval.reports.terminal import drawn

    text = ""
    for blocks in screens:
        if (text := drawn(blocks, sys.stdout)).count("\n") <= SCREEN_LINES:
            break
    with _writing(None):
        sys.stdout.write(text)


def write(parts: Iterable[str], output: Path | None, encoding: str = "utf-8") -> None:
    """Write text to a file, or as UTF-8 to standard output whatever the console's encoding."""
    from llmeval.reports import wording

    rest = iter(parts)
    first = next(rest, "")  # so that an error in making the text leaves the file as it was
    parts, kind = chain([first], rest), kind_of(first, first)
    output = None if str(output) == "-" else output
    if output:
        check_replaceable(output, kind)
    elif first.startswith("<?xml"):
        parts = map(wording.inert_xml, parts)
    elif first.startswith(("{", "<!doctype")):  # a page holds its data as JSON
        parts = map(wording.inert_json, parts)
    with _writing(output):
        if output:
            output.parent.mkdir(parents=True, exist_ok=True)
            with output.open("w", encoding=encoding, errors="replace", newline="") as file:
                file.writelines(parts)
            say(f"Wrote {output}.")
        elif sys.stdout.isatty():
            lines = (part.replace("\r\n", "\n") for part in parts)
            sys.stdout.writelines(wording.visible(line, keep="\n") for line in lines)
        else:
            sys.stdout.buffer.writelines(part.encode(errors="replace") for part in parts)


def write_csv(parts: Iterable[str], output: Path | None) -> None:
    """Write CSV. A file gets a byte-order mark, without which Excel misreads non-ASCII text.

    CSV has no escapes, so only a file has the exact text. A pipe may end in a CI service's log.
    """
    from llmeval.reports.wording import inert

    if str(output or "-") == "-" and not sys.stdout.seekable():
        parts = map(inert, parts)
    write(parts, output, "utf-8-sig")


@contextlib.contextmanager
def _writing(output: Path | None) -> Iterator[None]:
    """Turn a failure to write into a ConfigError. A closed pipe, as after `head`, is ignored."""
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        if output is None:  # or Python would try again to write what is left, as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise ConfigError(f"Cannot write {output or 'the output'}: {error.strerror}.") from None
