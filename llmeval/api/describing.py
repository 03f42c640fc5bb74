"""What the store and reports are told about a variant."""

from typing import Any

from msgspec.structs import asdict

from llmeval.core import keys, secrets
from llmeval.core.jsontext import plain
from llmeval.core.runs import VariantInfo
from llmeval.core.settings import APPLICATION_PREFIX
from llmeval.engine import Job


def describe(job: Job, n_cases: int) -> VariantInfo:
    """A job as plain data, without its secrets."""
    variant, settings, rollup = job.variant, job.settings, job.variant.tests.rollup
    given = {key: value for key, value in asdict(settings).items() if value not in (None, [], {})}
    if given.pop("applications", None) and job.service:  # the others play no part in this variant
        name = settings.model.removeprefix(APPLICATION_PREFIX)
        given["applications"] = {name: settings.application}
    shared = plain(given.pop("vars", {}))
    if not job.tools:
        del given["step_limit"]
    if settings.tools:
        given["tools"] = _with_names(settings.tools)
    if settings.user:
        given["user"] = _with_names(settings.user)
    extra = {"extra": secrets.masked(plain(settings.extra))} if settings.extra else {}
    template = [message.as_written() for message in variant.prompt.messages]
    choice = settings.dataset, settings.cases, settings.tags, settings.sample, settings.sample_seed
    if variant.prompt.code:
        template.append({"role": "code", "content": variant.prompt.code})
    subject = job.subject.info.identity if job.subject else None
    return VariantInfo(
        prompt=variant.prompt.name,
        model="code" if variant.prompt.code else settings.model,
        label=variant.label,
        name=variant.label,
        params=settings.sampling | extra | {f"vars.{key}": value for key, value in shared.items()},
        params_name=variant.params_name,
        dataset=variant.dataset_name,
        overrides=list(variant.overrides),
        settings=secrets.masked_settings(plain(given)) | ({"vars": shared} if shared else {}),
        template=template,
        metrics=secrets.masked_settings(plain(variant.tests.metrics)),
        rule=job.rule,
        rule_name=rollup.name if rollup else settings.rule,
        python_rule=bool(rollup),
        min_pass_rate=settings.min_pass_rate,
        early_stop=settings.early_stop and not rollup,
        n_cases=n_cases,
        identity=keys.variant_key(template, subject, shared, choice, *_solving(job)),
    )


def _solving(job: Job) -> list[Any]:
    """What the tools that are run and the simulated user add to a variant's identity."""
    tools = [job.tools.identity] if job.tools else []
    return [*tools, job.simulated.identity] if job.simulated else tools


def _with_names(setting: Any) -> Any:
    """A setting with each function's name in its place, as its address differs in every process."""
    if isinstance(setting, dict):
        return {key: _with_names(value) for key, value in setting.items()}
    if isinstance(setting, list):
        return [_with_names(item) for item in setting]
    return getattr(setting, "__name__", type(setting).__name__) if callable(setting) else setting
