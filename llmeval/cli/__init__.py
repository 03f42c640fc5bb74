"""The command line. Each command parses, calls the library, renders, and picks an exit code.

Commands import what they need when they run, which keeps `--help` quick.
"""

import io
import sys
from typing import Annotated

import typer

from llmeval.cli import optimize, race, reporting, review, run, view
from llmeval.cli.options import USAGE_ERROR
from llmeval.cli.output import say
from llmeval.core import __version__
from llmeval.core.errors import LlmevalError
from llmeval.core.secrets import redact

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"llmeval {__version__}")
        raise typer.Exit


@app.callback()
def llmeval(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Find out whether a change to a prompt, model or parameter helped or broke something."""


app.command()(run.init)
# Unknown options are let through, so that "--model x" is told how overrides look.
for starter in (run.run, race.race, optimize.optimize, run.rescore):
    app.command(context_settings={"ignore_unknown_options": True})(starter)
for command in (view.view, *reporting.COMMANDS, run.schema):
    app.command()(command)
app.command("import")(reporting.import_)
app.add_typer(review.app, name="review")


def main() -> None:
    """Run the command in `sys.argv`."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="llmeval")
    except LlmevalError as error:
        say(f"Error: {error}")
        sys.exit(USAGE_ERROR)
    except Exception:  # Python's own exit code would read as a failed case
        import traceback

        say(redact(traceback.format_exc(), message=True))
        sys.exit(USAGE_ERROR)
