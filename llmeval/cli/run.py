"""The commands that make runs: `init`, `run` and `rescore`, and `schema` for their files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from llmeval.cli.options import EXIT_CODES, HERE, INTERRUPTED, ProjectPath
from llmeval.cli.output import say, show, write
from llmeval.core.errors import ConfigError, StoreError

if TYPE_CHECKING:
    from llmeval.api.projects import Prepared


def _completions(incomplete: str) -> list[str]:
    """Each setting's name, and the project's prompts and parameter sets."""
    from llmeval.core.settings import Settings

    files = [path for group in ("prompts", "params") for path in Path(group).glob("*.y*ml")]
    words = [f"{path.parent}={path.stem}" for path in files]
    words += [f"{name}=" for name in Settings.__struct_fields__]
    return sorted(word for word in words if word.startswith(incomplete))


Overrides = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[OVERRIDE]...", help="key=value. Commas make a sweep.", autocompletion=_completions
    ),
]


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", file_okay=False)] = HERE,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: a small local model, no key.")
    ] = None,
    and_run: Annotated[bool, typer.Option("--run", help="Also run it and report.")] = False,
    destination: Annotated[Path | None, typer.Option(metavar="DIR", help="Same as DIR.")] = None,
) -> None:
    """Write a small example project. No file is ever overwritten.

    \b
    llmeval init demo --run
    llmeval init evals --model openai/gpt-6-luna
    """
    from llmeval.api import scaffold
    from llmeval.reports.wording import command

    folder = destination or folder
    written, kept = scaffold.init(folder, model)
    for verb, names in ("Wrote", written), ("Kept your", kept):
        for name in names:
            say(f"{verb} {folder / name}")
    next_step = command("run", folder)
    # The model in an llmeval.yaml that was already there may be a paid one.
    if (and_run or model) and "llmeval.yaml" in kept and not scaffold.is_unedited(folder, model):
        raise ConfigError(
            f"{folder} already has an llmeval.yaml, which was left as it is. Set the model there, "
            f'and run the project with "{next_step}".'
        )
    if and_run:
        run(path=folder)
    say(f"Next: {next_step}")


def run(
    overrides: Overrides = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show variants, calls and cost. Call nothing.")
    ] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Do the latest run's missing and errored work.")
    ] = False,
    failed: Annotated[
        bool, typer.Option("--failed", help="Run the cases that did not pass in the latest run.")
    ] = False,
    path: ProjectPath = HERE,
) -> None:
    """Run every variant of the sweep, store each try, and report.

    Exits 0 on a pass, 1 on a fail, 2 on a config error, 3 if inconclusive.

    \b
    llmeval run prompts=math n_tries=1
    llmeval run model=openai/gpt-6-luna,anthropic/claude-haiku-4-5
    llmeval run temperature=0,0.7 vars.tone=warm,curt --dry-run
    llmeval run --resume budget=5
    """
    from llmeval.api.projects import prepare_run

    prepared = prepare_run(overrides or [], path, resume=resume, failed=failed, keyed=not dry_run)
    if dry_run:
        from llmeval.cli.preview import preview

        print("\n".join(preview(prepared.plan)))
    else:
        _execute(prepared, "run --resume")


def rescore(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RUN] [OVERRIDE]...", help="A run's number. Default: the latest."),
    ] = None,
    path: ProjectPath = HERE,
) -> None:
    """Grade a run's replies again, by today's metrics and rule.

    That makes a new run. The model under test is not called.

    \b
    llmeval rescore
    llmeval rescore 3 rule=all
    """
    from llmeval.api.projects import prepare_rescore

    overrides = list(arguments or [])
    name = overrides.pop(0) if overrides and "=" not in overrides[0] else None
    prepared = prepare_rescore(name, overrides, path)
    source = prepared.record["source"]
    _execute(prepared, f"rescore {source} cache=true")


def schema() -> None:
    """Print the JSON Schema that lets editors complete the YAML files.

    \b
    llmeval schema > llmeval.schema.json
    """
    from llmeval.api.schema import schema_text

    write([schema_text()], None)


def _execute(prepared: "Prepared", go_on: str) -> NoReturn:
    from llmeval.api.blocking import wait_for
    from llmeval.cli.progress import ProgressDisplay
    from llmeval.reports.outline import run_blocks
    from llmeval.reports.wording import command

    go_on = command(go_on, prepared.plan.root)
    store = prepared.open_store()
    say(prepared.plan.headline())
    prepared.plan.load()
    try:
        with ProgressDisplay(prepared.plan.size) as display:
            results = wait_for(prepared.execute(store, progress=display, notify=display.notify))
    except KeyboardInterrupt:
        say(f"Interrupted. The replies so far are stored. Go on with: {go_on}")
        raise typer.Exit(INTERRUPTED) from None
    except StoreError as error:
        raise StoreError(f"{error} Afterwards, go on with: {go_on}") from None
    show(run_blocks(results.store, results.summary))
    raise typer.Exit(EXIT_CODES[results.verdict])
