"""What several commands share: options and exit codes."""

from pathlib import Path
from typing import Annotated

import typer

EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}
USAGE_ERROR = 2
INTERRUPTED = 130

ProjectPath = Annotated[
    Path, typer.Option("--path", metavar="DIR", help="The project's folder.", file_okay=False)
]
RunName = Annotated[
    str | None, typer.Argument(metavar="[RUN]", help="A run's number. Default: the latest.")
]
HERE = Path()
