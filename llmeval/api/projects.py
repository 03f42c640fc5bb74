"""Runs, resumes and rescores a project, and loads its stored runs."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from llmeval.api import rescoring, resuming
from llmeval.api.execution import Prepared, async_form, sync_form
from llmeval.api.overrides import merged, names_removed_file
from llmeval.api.planning import Plan
from llmeval.api.results import Results
from llmeval.config import has_settings
from llmeval.config.environment import load_environment
from llmeval.config.settings import without_subject
from llmeval.core.errors import ConfigError
from llmeval.core.events import Listener
from llmeval.core.settings import Settings
from llmeval.store import Store
from llmeval.store.batches import refuse_uncollected
from llmeval.store.writer import RunStart

Folder = str | PathLike[str]


def prepare_run(
    overrides: Sequence[str], path: Folder, *, resume: int | str | None = None, failed: bool = False
) -> Prepared:
    """Compose and check a run. It needs no API key yet.

    `resume` names a run to go on with, and `failed` takes the latest run's cases that did not
    pass. Both start from that run's overrides.
    """
    root, texts = Path(path).resolve(), [overrides] if isinstance(overrides, str) else [*overrides]
    load_environment(root)
    if resume is not None and failed:
        raise ConfigError('Choose "--resume" or "--failed", not both.')
    if resume is None and not failed:
        return _composed(root, texts)
    with Store(root) as store:
        if failed:
            if (run := store.run()).origin == "experiment":
                raise ConfigError(f"Run {run.id} came from Python, not from this project's files.")
            if run.origin == "optimize":
                raise ConfigError(f'Run {run.id} is an optimization. Start with "llmeval run".')
            if run.origin == "race":
                raise ConfigError(
                    f"Run {run.id} is a race, which leaves cases out. To repeat the failures of "
                    'another run, give its number, as in "llmeval run failed_in=3".'
                )
            refuse_uncollected(store, run.id)
            return _composed(root, merged(run.overrides, [*texts, f"failed_in={run.id}"]))
        run = resuming.run_to_resume(store, resume)
        return resuming.resumption(store, run, _composed(root, merged(run.overrides, texts)))


def _composed(root: Path, overrides: Sequence[str]) -> Prepared:
    from llmeval.config import unused
    from llmeval.config.compose import Project
    from llmeval.config.overrides import without_secrets
    from llmeval.config.sweep import load_variants

    variants = load_variants(project := Project(root), overrides)
    start = RunStart(overrides=[*map(without_secrets, overrides)])
    return Prepared(Plan(variants, root), start, unused.notices(project, variants, overrides))


def prepare_rescore(run: int | str | None, overrides: Sequence[str], path: Folder) -> Prepared:
    """Compose and check a rescore of a stored run or a baseline file."""
    load_environment(root := Path(path).resolve())
    return rescoring.prepare_rescore(run, overrides, root)


def judging_settings(root: Path, overrides: Sequence[str]) -> Settings:
    """Today's settings for a stored variant, for judging that happens outside a run."""
    from llmeval.config.compose import Project
    from llmeval.config.sweep import load_variants

    load_environment(root)
    if not overrides and not has_settings(root):  # it holds only experiments
        return without_subject({}, "settings:")
    kept = [text for text in merged(overrides, []) if not names_removed_file(root, text)]
    return load_variants(Project(root), kept, configured=False)[0].settings


def _run(
    overrides: Sequence[str] = (),
    *,
    path: Folder = ".",
    resume: bool | int = False,
    name: str | None = None,
    wait: bool = True,
    listeners: Sequence[Listener] = (),
) -> Prepared:
    """Run the project in `path`, as `llmeval run` does with these overrides.

    With `resume`, it goes on with the latest run, or with the run of that number. Without
    `wait`, it submits its batch jobs and leaves them for such a resumption. Reports show `name`.
    Raises ConfigError, before any call, for anything wrong with the project.

    >>> import llmeval
    >>> results = llmeval.run(["prompts=math", "n_tries=2"])
    >>> results.verdict, [result.response for result in results]
    ('pass', ['9', '9'])
    """
    resumed = "latest" if resume is True else resume or None
    prepared = prepare_run(overrides, path, resume=resumed).named(name)
    return prepared._replace(listeners=listeners, wait=wait)


def _rescore(
    run: int | str | None = None,
    overrides: Sequence[str] = (),
    *,
    path: Folder = ".",
    listeners: Sequence[Listener] = (),
) -> Prepared:
    """Grade the replies of a stored run or a baseline file again, as a new run.

    It uses today's metrics, expectations and rule, and never calls the subject.

    >>> import llmeval
    >>> first = llmeval.run(["prompts=math"])
    >>> llmeval.rescore(first.id, ["rule=all"]).verdict
    'pass'
    """
    return prepare_rescore(run, overrides, path)._replace(listeners=listeners)


run, run_async = sync_form(_run), async_form(_run)
rescore, rescore_async = sync_form(_rescore), async_form(_rescore)


def load_run(run: int | str | None = None, *, path: Folder = ".") -> Results:
    """A project's stored run; by default the latest. Raises ConfigError if there is none.

    >>> import llmeval
    >>> llmeval.run(["prompts=math"]).id == llmeval.load_run().id
    True
    """
    store = Store(Path(path).resolve())
    return Results(store, store.run(run).id)


def load_runs(*, path: Folder = ".") -> list[Results]:
    """Every stored run of a project, oldest first.

    >>> import llmeval
    >>> _ = llmeval.run(["prompts=math"])
    >>> [run.verdict for run in llmeval.load_runs()]
    ['pass']
    """
    store = Store(Path(path).resolve())
    return [Results(store, info.id) for info in store.runs()]
