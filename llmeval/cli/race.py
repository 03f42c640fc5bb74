"""The command that finds the best variant of a sweep from a fraction of its tries."""

from typing import TYPE_CHECKING, Annotated

import typer

from llmeval.cli.options import (
    EXIT_CODES,
    HERE,
    DryRun,
    Name,
    Overrides,
    ProjectPath,
    Resume,
    run_to_resume,
)
from llmeval.cli.output import FORMAT, Output, ResultFormat, result_format, say, show, write
from llmeval.cli.overwriting import RACE_JSON
from llmeval.cli.run import completed

if TYPE_CHECKING:
    from llmeval.api.racing import RaceTask
    from llmeval.optimize.standings import RaceResult


def race(
    overrides: Overrides = None,
    within: Annotated[
        float | None,
        typer.Option(metavar="POINTS", help="How far below the best a winner may be. Default: 1."),
    ] = None,
    dry_run: DryRun = False,
    resume: Resume = False,
    name: Name = None,
    form: Annotated[ResultFormat | None, FORMAT] = None,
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
    from llmeval.api.racing import RaceTask
    from llmeval.reports.race import race_blocks
    from llmeval.reports.records import json_document

    chosen = result_format(form, output, RACE_JSON)
    resumed, overrides = run_to_resume(overrides, resume)
    prepared = prepare_race(overrides, path, within, resumed).named(name)
    if dry_run:
        from llmeval.cli.preview import preview

        bound = "These figures are for every variant on every case. A race may stop far sooner."
        print("\n".join(preview(prepared.plan, [*prepared.notices, bound])))
        return
    task = RaceTask(prepared)
    if (result := task.settled()) is not None:
        say(f"The tries of run {result.run} already decide the race, so no call was made.")
    else:
        result = _raced(task)
    if chosen == "json":
        standings = [asdict(standing) for standing in result.standings]
        write(json_document(asdict(result) | {"standings": standings}), output)
    else:
        show(race_blocks(result, prepared.plan.root, answer_first=chosen == "md"), chosen, output)
    raise typer.Exit(EXIT_CODES["pass" if result else "inconclusive"])


def _raced(task: "RaceTask") -> "RaceResult":
    from llmeval.cli.race_progress import RaceDisplay
    from llmeval.reports.race import promise
    from llmeval.reports.wording import command

    plan, strategy = task.prepared.plan, task.strategy
    say(f"{plan.headline()}, or until the leader is {promise(strategy.within)}")
    display = RaceDisplay(plan.size, strategy)
    run = task.open(display, display.notify)
    return task.conclude(completed(run, display, command("race --resume", plan.root)))
