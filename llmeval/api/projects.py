"""Runs, resumes and rescores a project, and loads its stored runs."""

import asyncio
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from llmeval.api.blocking import blocking
from llmeval.api.execution import execute
from llmeval.api.planning import Plan
from llmeval.api.results import Results
from llmeval.config import has_settings
from llmeval.config.settings import finished, load_environment
from llmeval.core.errors import ConfigError
from llmeval.core.events import Listener
from llmeval.core.runs import RunInfo, VariantInfo
from llmeval.core.secrets import MASK
from llmeval.core.settings import Settings
from llmeval.core.variants import Variant
from llmeval.store import Store

Folder = str | PathLike[str]


class Prepared(NamedTuple):
    """A plan, and how the store is to record its run."""

    plan: Plan
    record: dict[str, Any]

    def open_store(self) -> Store:
        return Store(self.plan.root, create=True)

    async def execute(self, store: Store, **options: Any) -> Results:
        """See `execution.execute`. Call `plan.load` first."""
        return await execute(self.plan, store, **self.record, **options)


def prepare_run(
    overrides: Sequence[str],
    path: Folder,
    *,
    resume: bool = False,
    failed: bool = False,
    keyed: bool = True,
) -> Prepared:
    """Compose and check a run. `resume` and `failed` start from the latest run's overrides."""
    from llmeval.config.compose import Project
    from llmeval.config.overrides import without_secrets
    from llmeval.config.sweep import load_variants

    root, texts = Path(path).resolve(), [overrides] if isinstance(overrides, str) else [*overrides]
    load_environment(root)
    record: dict[str, Any] = {}
    if resume and failed:
        raise ConfigError('Choose "--resume" or "--failed", not both.')
    if resume or failed:
        with Store(root) as store:
            latest = _from_project(store.run())
        if resume and latest.origin != "run":
            raise ConfigError(f"Run {latest.id} is a {latest.origin} run. Start it again instead.")
        texts = _merged(latest.overrides, [*texts, f"failed_in={latest.id}"] if failed else texts)
        record["resume"] = latest if resume else None
    plan = Plan(load_variants(Project(root), texts), root, keyed=keyed)
    if resume:
        _refuse_replacing(plan, latest)
    return Prepared(plan, record | {"overrides": [*map(without_secrets, texts)]})


def _refuse_replacing(plan: Plan, run: RunInfo) -> None:
    """Resuming with another prompt or model would buy all again, and put it in the run's place."""
    todays = {info.identity for _, info, _ in plan.items}
    with Store(plan.root) as store:
        for info in store.variants(run.id):
            tries = (t for entry in store.entries(info, messages=False) for t in entry.tries)
            if info.identity not in todays and any(t.reply and not t.reply.error for t in tries):
                raise ConfigError(
                    f"Run {run.id} cannot be resumed: the prompt, model, application, parameters "
                    f'or choice of cases of "{info.label}" have changed. Start a new run, or grade '
                    'its replies again with "llmeval rescore".'
                )


def prepare_rescore(run: int | str | None, overrides: Sequence[str], path: Folder) -> Prepared:
    """Today's metrics, rule and expectations, for the variants of a stored run as they were."""
    from llmeval.config.compose import Project
    from llmeval.config.overrides import without_secrets
    from llmeval.config.sweep import load_variants

    root = Path(path).resolve()
    load_environment(root)
    with Store(root) as store:
        source = _from_project(store.run(run))
        stored = {info.label: info for info in store.variants(source.id)}
    project, variants = Project(root), []
    for info in stored.values():
        found = load_variants(project, _merged(info.overrides, overrides), configured=False)
        if len(found) > 1:
            raise ConfigError("A rescore cannot sweep. Give each override one value.")
        variants.append(_as_stored(found[0], info))
    plan = Plan(variants, root, offline=True)
    plan.items = [(job, _regraded(stored[new.label], new), cases) for job, new, cases in plan.items]
    record = {
        "origin": "rescore",
        "source": source.id,
        "sources": {label: info.id for label, info in stored.items()},
        "overrides": [*map(without_secrets, _merged(source.overrides, overrides))],
    }
    return Prepared(plan, record)


def judging_settings(root: Path, overrides: Sequence[str]) -> Settings:
    """Today's settings for a stored variant, for judging that happens outside a run."""
    from llmeval.config.compose import Project
    from llmeval.config.sweep import load_variants

    load_environment(root)
    if not overrides and not has_settings(root):  # it holds only experiments
        return finished({"model": "recorded"}, "settings:")
    kept = [text for text in _merged(overrides, []) if not _is_gone(root, text)]
    return load_variants(Project(root), kept, configured=False)[0].settings


def _is_gone(root: Path, override: str) -> bool:
    """Whether it chooses a prompt or a params set whose file has since been removed."""
    group, _, name = override.partition("=")
    return group in ("prompts", "params") and not any((root / group).glob(f"{name}.y*ml"))


def _as_stored(variant: Variant, info: VariantInfo) -> Variant:
    settings = replace(variant.settings, n_tries=info.rule.total, early_stop=info.early_stop)
    return replace(variant, label=info.label, settings=settings)


def _regraded(old: VariantInfo, new: VariantInfo) -> VariantInfo:
    """The variant that gave the replies, with today's way of grading them."""
    grading = "rule", "min_pass_rate", "judge_model", "structured_output"
    settings = {key: value for key, value in old.settings.items() if key not in grading}
    settings |= {key: value for key, value in new.settings.items() if key in grading}
    kept = "model", "params", "params_name", "template", "overrides", "identity"
    return replace(new, settings=settings, **{key: getattr(old, key) for key in kept})


def _from_project(run: RunInfo) -> RunInfo:
    if run.origin == "experiment":
        raise ConfigError(f"Run {run.id} came from Python, not from this project's files.")
    return run


def _merged(stored: Sequence[str], given: Sequence[str]) -> list[str]:
    """Stored overrides, then new ones in their place. A model knows what to do without its key."""
    from llmeval.config.overrides import normal_key

    merged = {normal_key(text.partition("=")[0].lstrip("+~")): text for text in [*stored, *given]}
    for key, text in merged.items():
        if MASK in text and not text.endswith(f"api_key={MASK}"):
            raise ConfigError(f'"{key}" held a secret, which was not stored. Give it again.')
    return list(merged.values())


async def _finish(prepared: Prepared, listeners: Sequence[Listener]) -> Results:
    await asyncio.to_thread(prepared.plan.load)
    return await prepared.execute(prepared.open_store(), listeners=listeners)


async def run_async(
    overrides: Sequence[str] = (),
    *,
    path: Folder = ".",
    resume: bool = False,
    listeners: Sequence[Listener] = (),
) -> Results:
    """Run the project in `path`, as `llmeval run` does with these overrides."""
    prepared = await asyncio.to_thread(prepare_run, overrides, path, resume=resume)
    return await _finish(prepared, listeners)


async def rescore_async(
    run: int | str | None = None,
    overrides: Sequence[str] = (),
    *,
    path: Folder = ".",
    listeners: Sequence[Listener] = (),
) -> Results:
    """Grade a stored run's replies again, as a new run, with no call to its subject."""
    return await _finish(await asyncio.to_thread(prepare_rescore, run, overrides, path), listeners)


run = blocking(run_async)
rescore = blocking(rescore_async)


def load_run(run: int | str | None = None, *, path: Folder = ".") -> Results:
    """A project's stored run; by default the latest."""
    store = Store(Path(path).resolve())
    return Results(store, store.run(run).id)


def load_runs(*, path: Folder = ".") -> list[Results]:
    """Every stored run of a project, oldest first."""
    store = Store(Path(path).resolve())
    return [Results(store, info.id) for info in store.runs()]
