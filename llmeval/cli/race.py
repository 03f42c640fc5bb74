"""The command that finds the best variant of a sweep from a fraction of its tries."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from llmeval.cli.options import EXIT_CODES, HERE, ProjectPath
from llmeval.cli.output import FORMAT, Output, chosen_format, say, show, write
from llmeval.cli.overwriting import RACE_JSON, check_replaceable
from llmeval.cli.run import Name, Overrides, completed, run_and_overrides

if TYPE_CHECKING:
    from llmeval.api.execution import Prepared
    from llmeval.optimize.standings import RaceResult

RaceFormat = StrEnum("RaceFormat", ["terminal", "md", "json"])


def race(
    overrides: Overrides = None,
    within: Annotated[
        float | None,
        typer.Option(metavar="POINTS", help="How far below the best a winner may be. Default: 1."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the most that it can cost. Call nothing.")
    ] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the race RUN, or the latest.")
    ] = False,
    name: Name = None,
    form: Annotated[RaceFormat | None, FORMAT] = None,
    output: Output = None,
    path: ProjectPath = HERE,
) -> None:
    """Find the best variant of a sweep, dropping those that have lost.

    Exits 0 with a winner, 2 on a config error, 3 without a winner.

    \b
    llmeval race model=openai/gpt-6-luna,anthropic/claude-haiku-4-5
    llmeval race prompts=short,long temperature=0,1 --within 2
    llmeval race --resume budget=5
    """
    from msgspec.structs import asdict

    from llmeval.api.race_planning import prepare_race
    from llmeval.api.racing import stored_result
    from llmeval.reports.race import race_blocks
    from llmeval.reports.records import json_document

    chosen = chosen_format(RaceFormat, form, output)
    if output and str(output) != "-":  # before any call is paid for
        check_replaceable(output, RACE_JSON if chosen == "json" else "a text report")
    earlier, overrides = run_and_overrides(overrides) if resume else (None, overrides or [])
    resumed = (earlier or "latest") if resume else None
    prepared = prepare_race(overrides, path, within, resumed).named(name)
    if dry_run:
        from llmeval.cli.preview import preview

        bound = "These figures are for every variant on every case. A race may stop far sooner."
        print("\n".join(preview(prepared.plan, [*prepared.notices, bound])))
        return
    if (result := stored_result(prepared)) is not None:
        say(f"The tries of run {result.run} already give a winner, so no call was made.")
    else:
        result = _raced(prepared)
    if chosen == "json":
        standings = [asdict(standing) for standing in result.standings]
        write(json_document(asdict(result) | {"standings": standings}), output)
    else:
        show(race_blocks(result, prepared.plan.root, answer_first=chosen == "md"), chosen, output)
    raise typer.Exit(EXIT_CODES["pass" if result else "inconclusive"])


def _raced(prepared: "Prepared") -> "RaceResult":
    from llmeval.api.racing import RaceStrategy
    from llmeval.api.rounds import ShuffledRun
    from llmeval.cli.race_progress import RaceDisplay
    from llmeval.reports.race import promise
    from llmeval.reports.wording import command

    plan, strategy = prepared.plan, RaceStrategy(prepared)
    say(f"{plan.headline()}, or until the leader is {promise(strategy.within)}")
    display = RaceDisplay(plan.size, strategy)
    run = ShuffledRun(prepared, strategy, progress=display, notify=display.notify)
    results = completed(run, display, command("race --resume", plan.root))
    return strategy.result(results.store, results.id)
