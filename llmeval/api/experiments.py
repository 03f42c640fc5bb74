"""Experiments written in Python, with no project folder."""

import itertools
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from llmeval.api.execution import Prepared, async_form, sync_form
from llmeval.api.planning import Plan
from llmeval.config import settings as config
from llmeval.config.environment import dotenv_notices, load_environment
from llmeval.config.prompts import make_prompt
from llmeval.core.errors import ConfigError, shown
from llmeval.core.events import Listener
from llmeval.core.types import Case
from llmeval.core.variants import Tests, Variant
from llmeval.store.writer import RunStart

T = TypeVar("T")
Named = Mapping[str, T] | Iterable[tuple[str, T]]
Dataset = Iterable[Mapping[str, Any] | Case] | str | os.PathLike[str]


def _run_experiment(
    *,
    models: str | Iterable[Any] | Mapping[str, Any],
    prompts: str | Named[Any],
    dataset: Dataset,
    params: Named[Mapping[str, Any]] | None = None,
    metrics: Iterable[Any] = (),
    project: str | os.PathLike[str] | None = None,
    listeners: Sequence[Listener] = (),
    **settings: Any,
) -> Prepared:
    """Try every model, parameter set and prompt on every entry of a dataset.

    models: names or functions of a `Call`; in a mapping, a function goes by its key.
    prompts: each a text, a list of messages, or a mapping with a prompt file's keys.
    dataset: mappings as in a dataset's rows, `Case`s, or the path of a file.
    params: named sets of settings, which outrank `settings`.
    metrics: each as in a test file, or a function of a `Sample`.
    project: a folder to store the run in, where `llmeval report` finds it.
    settings: any of a project's, such as `n_tries`, `rule` or `structured_output`.

    Raises ConfigError for a bad argument, before any call.

    >>> import llmeval
    >>> results = llmeval.run_experiment(
    ...     models="openai/gpt-6-luna",
    ...     prompts={"bare": "<<a>> + <<b>>", "asked": "What is <<a>> + <<b>>?"},
    ...     dataset=[{"a": 4, "b": 5, "expected": 9}],
    ...     metrics=["number"],
    ... )
    >>> {name: total.pass_rate for name, total in results.aggregate("prompt").items()}
    {'bare': 1.0, 'asked': 1.0}
    """
    root = Path(project or ".").resolve()
    load_environment(root if project else None)
    plan = Plan(_variants(models, prompts, dataset, params, metrics, settings, root), root)
    if plan.batch and not project:
        raise ConfigError(
            'run_experiment: "batch" needs a "project" folder, where its jobs are written down. '
            "Otherwise an interruption would lose all that was paid for."
        )
    notices = dotenv_notices(root) if project else []
    start = RunStart(origin="experiment")
    return Prepared(plan, start, notices, listeners=listeners, stored=bool(project))


run_experiment, run_experiment_async = sync_form(_run_experiment), async_form(_run_experiment)


def _named(items: Named[T], what: str) -> dict[str, T]:
    pairs = list(items.items() if isinstance(items, Mapping) else items)
    if not pairs or not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
        raise ConfigError(f"{what} must map at least one name to its value.")
    name, count = Counter(name for name, _ in pairs).most_common(1)[0]
    if count > 1:
        raise ConfigError(f"{what} has the name {shown(name)} twice. Give each its own.")
    return dict(pairs)


def _models(models: Any, providers: Sequence[Any]) -> tuple[list[str], list[Any]]:
    """The names, and the providers with one added for the models that are functions."""
    if not isinstance(models, Mapping):
        given = [models] if isinstance(models, str) or callable(models) else models
        models = [(getattr(model, "__name__", str(model)), model) for model in given]
    named = _named(models, "models")
    functions = {name: model for name, model in named.items() if callable(model)}
    names = [name if callable(model) else model for name, model in named.items()]
    _named([(name, None) for name in names], "models")  # refuses a repeated name
    return names, [*([functions.get] if functions else []), *providers]


def _variants(
    models: Any,
    prompts: str | Named[Any],
    dataset: Dataset,
    params: Named[Mapping[str, Any]] | None,
    metrics: Iterable[Any],
    settings: dict[str, Any],
    root: Path,
) -> list[Variant]:
    names, providers = _models(models, settings.get("providers", ()))
    sets = _named(params, "params") if params else {"default": {}}
    for name, values in sets.items():
        if not isinstance(values, Mapping):
            raise ConfigError(f'params must name each set, as in {{"mine": {{"{name}": ...}}}}.')
    if any("model" in given for given in (settings, *sets.values())):
        raise ConfigError('run_experiment takes its models from "models", not from "model".')
    written = _named({"prompt": prompts} if isinstance(prompts, str) else prompts, "prompts")
    built = [make_prompt(text, name, root, f"prompts[{name!r}]") for name, text in written.items()]
    shared = settings | {"providers": providers}
    rows: Any = dataset
    if isinstance(dataset, str | os.PathLike):
        shared["dataset"], rows = os.path.abspath(dataset), ()
    elif hasattr(dataset, "to_dict"):  # iterating over a DataFrame gives its column names
        rows = dataset.to_dict("records")
    checks = [metrics] if isinstance(metrics, str | Mapping) or callable(metrics) else metrics
    tests = Tests(
        "the experiment", tuple(checks), "metrics", list(rows), "dataset", from_python=True
    )
    variants = []
    for prompt, model, (set_name, values) in itertools.product(built, names, sets.items()):
        label = prompt.name
        if len(names) > 1:
            label += f" model={model}"
        if len(sets) > 1:
            label += f" params={set_name}"
        places = dict.fromkeys(values, f"params[{set_name!r}]")
        final = config.finished({**shared, "model": model, **values}, "run_experiment:", places)
        variants.append(
            Variant(
                label=label,
                prompt=prompt,
                tests=tests,
                settings=final,
                params_name=set_name,
                dataset_name=final.dataset and Path(final.dataset).name,
            )
        )
    return variants
