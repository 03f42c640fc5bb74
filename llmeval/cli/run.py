"""The commands that make runs: `init`, `run` and `rescore`, and `schema` for their files."""

import functools
import re
import shlex
import signal
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from llmeval.cli.options import (
    EXIT_CODES,
    HERE,
    INTERRUPTED,
    DryRun,
    Name,
    Overrides,
    ProjectPath,
    Resume,
    run_and_overrides,
    run_to_resume,
)
from llmeval.cli.output import say, show, show_one_screen, write
from llmeval.core.errors import ConfigError, StoreError

if TYPE_CHECKING:
    from llmeval.api.execution import OpenRun, Prepared
    from llmeval.api.results import Results
    from llmeval.cli.progress import ProgressDisplay


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", file_okay=False)] = HERE,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: a small local model, no key.")
    ] = None,
    example: Annotated[
        str | None, typer.Option(metavar="NAME", help="Write this example instead: rag or agent.")
    ] = None,
    and_run: Annotated[bool, typer.Option("--run", help="Also run it and report.")] = False,
    destination: Annotated[Path | None, typer.Option(metavar="DIR", help="Same as DIR.")] = None,
) -> None:
    """Write a small example project. No file is ever overwritten.

    \b
    llmeval init demo --run
    llmeval init evals --model openai/gpt-6-luna
    llmeval init handbook --example rag --run
    """
    from llmeval.api import scaffold
    from llmeval.reports.wording import command

    folder = destination or folder
    written, kept = scaffold.init(folder, model, example)
    for verb, names in ("Wrote", written), ("Kept your", kept):
        for name in names:
            say(f"{verb} {folder / name}")
    next_step = command("run", folder)
    # The model in an llmeval.yaml that was already there may be a paid one.
    needs_own = (and_run or model or example) and "llmeval.yaml" in kept
    if needs_own and not scaffold.is_unedited(folder, model, example):
        raise ConfigError(
            f"{folder} already has an llmeval.yaml, which was left as it is. Set the model there, "
            f'and run the project with "{next_step}".'
        )
    if and_run:
        run(path=folder)
    say(f"Next: {next_step}")


def run(
    overrides: Overrides = None,
    dry_run: DryRun = False,
    resume: Resume = False,
    failed: Annotated[
        bool, typer.Option("--failed", help="Run the cases that did not pass in the latest run.")
    ] = False,
    no_wait: Annotated[
        bool, typer.Option("--no-wait", help="With batch=true: submit the jobs, and exit 3.")
    ] = False,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|RUN",
            help='Fail only on a regression from this, or by "gates". Stop once one is proven.',
        ),
    ] = None,
    name: Name = None,
    path: ProjectPath = HERE,
) -> None:
    """Run every variant of the sweep, store each try, and report.

    Exits 0 on a pass, 1 on a fail, 2 on a config error, 3 if inconclusive.

    \b
    llmeval run prompts=math n_tries=1 --name "shorter prompt"
    llmeval run model=openai/gpt-6-luna,anthropic/claude-haiku-4-5
    llmeval run temperature=0,0.7 vars.tone=warm,curt --dry-run
    llmeval run --baseline baseline.json
    llmeval run batch=true --no-wait
    llmeval run --resume budget=5
    llmeval run --resume 3
    """
    from llmeval.api.execution import uses_batches
    from llmeval.api.projects import prepare_run
    from llmeval.api.resuming import nothing_to_resume

    resumed, overrides = run_to_resume(overrides, resume)
    _refuse_report_options(overrides)
    prepared = prepare_run(overrides, path, resume=resumed, failed=failed).named(name)
    if no_wait and not uses_batches(prepared):
        raise ConfigError('"--no-wait" is for batch jobs. Add "batch=true", or leave it out.')
    prepared = prepared._replace(wait=not no_wait)
    if baseline is not None:
        _run_against(prepared, baseline, dry_run=dry_run)
    if dry_run:
        from llmeval.cli.preview import preview

        print("\n".join(preview(prepared.plan, prepared.notices)))
    elif (done := nothing_to_resume(prepared)) is not None:
        say(f"Run {done.id} is complete, so there is nothing to resume.")
        _report(done)
    else:
        _report(_execute(prepared, "run --resume"))


def _refuse_report_options(arguments: list[str]) -> None:
    for option in (text.partition("=")[0] for text in arguments):
        if option in ("-o", "--output", "--format"):
            raise ConfigError(
                f'"{option}" is an option of "llmeval report". Run without it, and then write '
                'the report, as in "llmeval report -o report.html".'
            )


def _run_against(prepared: "Prepared", baseline: str, *, dry_run: bool) -> None:
    """Exits by the regression gate. It returns only for a dry run of a gate that could pass."""
    from llmeval.api.regression import BaselineRun
    from llmeval.reports.baseline_run import baseline_run_screens, refusal_blocks

    gate = BaselineRun(prepared, baseline)
    if dry_run and not gate.obstacles:
        return
    if (found := gate.settled()) is None:
        # By then, "latest" would be the interrupted run itself.
        name = re.sub(r"^latest(?=:|$)", str(gate.baseline.run.id), baseline)
        go_on = shlex.join(["run", "--resume", "--baseline", name])
        found = gate.conclude(_execute(prepared, go_on, gate.open))
    if (results := found.results) is None or found.comparison is None:
        show(refusal_blocks(gate.baseline, gate.obstacles))
    else:
        show_one_screen(
            baseline_run_screens(results.store, results.summary, found.comparison, found.verdict)
        )
    raise typer.Exit(EXIT_CODES[found.verdict])


def rescore(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[RUN] [OVERRIDE]...",
            help="A run's number, or a baseline file. Default: the latest run.",
        ),
    ] = None,
    name: Name = None,
    path: ProjectPath = HERE,
) -> None:
    """Grade a run's replies again, by today's metrics and rule.

    That makes a new run. The model under test is not called.

    \b
    llmeval rescore
    llmeval rescore 3 rule=all
    llmeval rescore baseline.json
    """
    from llmeval.api.projects import prepare_rescore
    from llmeval.config.overrides import without_secrets

    _refuse_report_options(arguments or [])
    earlier, overrides = run_and_overrides(arguments)
    prepared = prepare_rescore(earlier, overrides, path).named(name)
    source = str(prepared.start.source or earlier)
    go_on = shlex.join(["rescore", source, *map(without_secrets, overrides)])
    _report(_execute(prepared, go_on))


def schema() -> None:
    """Print the JSON Schema that lets editors complete the YAML files.

    \b
    llmeval schema > llmeval.schema.json
    """
    from llmeval.api.schema import schema_text

    write([schema_text()], None)


def _execute(
    prepared: "Prepared", go_on: str, opener: "Callable[..., OpenRun] | None" = None
) -> "Results":
    """Run with a progress bar. `go_on` is the command that continues it if it is interrupted."""
    from llmeval.api.execution import OpenRun
    from llmeval.cli.progress import ProgressDisplay
    from llmeval.reports.wording import command

    plan = prepared.plan
    go_on = command(go_on, plan.root)
    say(plan.headline())
    display = ProgressDisplay(plan.size)
    opener = opener or functools.partial(OpenRun, prepared)
    return completed(opener(progress=display, notify=display.notify), display, go_on)


def completed(run: "OpenRun", display: "ProgressDisplay", go_on: str) -> "Results":
    """Take a run to its end. If it is interrupted, say that `go_on` continues it, and exit."""
    from llmeval.api.execution import run_to_end

    display.waiting_for = lambda: run.waiting_for
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with display:
            return run_to_end(run)
    except KeyboardInterrupt:
        say(f"Interrupted. The replies so far are stored. Go on with: {go_on}")
        raise typer.Exit(INTERRUPTED) from None
    except StoreError as error:
        raise StoreError(f"{error} Afterwards, go on with: {go_on}") from None
    finally:
        signal.signal(signal.SIGTERM, before)


def _report(results: "Results") -> NoReturn:
    from llmeval.reports.screen import run_screens

    show_one_screen(run_screens(results.store, results.summary))
    raise typer.Exit(EXIT_CODES[results.verdict])
