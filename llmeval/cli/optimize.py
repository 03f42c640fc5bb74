"""The command that searches for a better prompt."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from llmeval.cli.options import EXIT_CODES, HERE, DryRun, Overrides, ProjectPath
from llmeval.cli.output import FORMAT, Output, ResultFormat, result_format, say, show, write
from llmeval.cli.overwriting import OPTIMIZE_JSON
from llmeval.cli.run import completed

if TYPE_CHECKING:
    from llmeval.api.optimize_planning import OptimizePlan
    from llmeval.optimize.gain import Optimization

Searches = StrEnum("Searches", ["both", "examples", "instructions"])


def optimize(
    overrides: Overrides = None,
    max_calls: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="A ceiling on all calls, with retries and the final test."
        ),
    ] = None,
    rewriter: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="Rewrites the instructions. Default: judge_model."),
    ] = None,
    search: Annotated[Searches, typer.Option(help="What may change.")] = Searches.both,
    dry_run: DryRun = False,
    form: Annotated[ResultFormat | None, FORMAT] = None,
    output: Output = None,
    path: ProjectPath = HERE,
) -> None:
    """Search for a better prompt, and test it on unseen cases.

    The new prompt is written beside the old one. Exits 0 with an answer, 2 on a config error, 3
    without an answer.

    \b
    llmeval optimize prompts=tickets --max-calls 400
    llmeval optimize prompts=tickets --rewriter anthropic/claude-haiku-4-5 budget=2
    """
    from llmeval.api.optimize_planning import prepare_optimization
    from llmeval.reports.optimize import optimization_blocks
    from llmeval.reports.records import json_document

    chosen = result_format(form, output, OPTIMIZE_JSON)
    wanted: Any = search.value
    plan = prepare_optimization(
        overrides or [], path, max_calls=max_calls, rewriter=rewriter, search=wanted
    )
    if dry_run:
        write((f"{line}\n" for line in (plan.headline(), *plan.prepared.notices)), None)
        return
    found = _optimized(plan)
    if chosen == "json":
        write(json_document(found), output)
    else:
        given, root = plan.prepared.start.overrides, plan.prepared.plan.root
        others = [text for text in given if not text.lstrip("+").startswith("prompts=")]
        show(optimization_blocks(found, root, others, answer_first=chosen == "md"), chosen, output)
    raise typer.Exit(EXIT_CODES["inconclusive" if found.outcome == "inconclusive" else "pass"])


def _optimized(plan: "OptimizePlan") -> "Optimization":
    from llmeval.api.optimizing import OptimizeRun
    from llmeval.cli.progress import ProgressDisplay

    say(plan.headline())
    display = ProgressDisplay(plan.most_tries)
    run = OptimizeRun(plan, progress=display, notify=display.notify)
    completed(run, display, "the same command")
    return run.found
