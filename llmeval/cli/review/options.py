"""The options that several review commands share."""

from typing import Annotated

import typer

from llmeval.core.errors import ConfigError, shown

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


def checked_overrides(overrides: list[str] | None) -> list[str]:
    """The overrides, after refusing any word that is none, such as a misplaced command."""
    if word := next((text for text in overrides or () if "=" not in text), None):
        raise ConfigError(
            f'{shown(word)} is not an override such as "judge_model=NAME". Put a command straight '
            'after "review", and a run after "--run".'
        )
    return overrides or []
