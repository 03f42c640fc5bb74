"""What the store and reports are told about a variant."""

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
    extra = {"extra": secrets.masked(plain(settings.extra))} if settings.extra else {}
    template = [
        {"role": message.role, "content": message.content}
        | ({"images": list(message.images)} if message.images else {})
        for message in variant.prompt.messages
    ]
    choice = settings.dataset, settings.cases, settings.tags, settings.sample, settings.sample_seed
    if variant.prompt.code:
        template.append({"role": "code", "content": variant.prompt.code})
    subject = job.subject.info.identity if job.subject else None
    return VariantInfo(
        prompt=variant.prompt.name,
        model="code" if variant.prompt.code else settings.model,
        label=variant.label,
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
        identity=keys.variant_key(template, subject, shared, choice),
    )
