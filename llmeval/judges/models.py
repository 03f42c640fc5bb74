"""Works out a judge's model, parameters and endpoint."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from llmeval.core import secrets
from llmeval.core.errors import ConfigError
from llmeval.core.parse import parse
from llmeval.core.settings import CALLING, SAMPLING, ModelSettings, Settings, StructuredOutput
from llmeval.core.yamltext import as_values
from llmeval.judges.protocol import as_hashed
from llmeval.models import Model, Models
from llmeval.models.applications.definitions import request_template

_INHERITED = (*CALLING, "providers", "applications")


def self_judging(name: str) -> str:
    """The warning for a model that is both subject and judge."""
    return f"{name} judges its own replies, which models tend to favour."


class JudgeModels:
    """Finds the models of one variant's metrics. They never take its sampling parameters."""

    def __init__(self, models: Models, settings: Settings) -> None:
        self.models, self._settings = models, settings
        self._providers: set[str | None] = set()

    def get(self, choice: Mapping[str, Any], schema: dict[str, Any] | None, where: str) -> Model:
        """A judge from the settings in `choice`. Without a `model`, they add to `judge_model`."""
        own = self._own(choice, where)
        settings = self._complete(own, where)
        if not schema:
            return self.models.get(settings, where)
        model = self._with_schema(schema, settings, own, where)
        # The wording of a field's name does not make it another judge than stored runs had.
        hashed = self._with_schema(as_hashed(schema), settings, own, where)
        model.info = replace(model.info, identity=hashed.info.identity)
        return model

    def embedder(self, model: Any, where: str) -> Model:
        """An embedding model, from a name, a function or a mapping of settings."""
        choice = dict(model) if isinstance(model, Mapping) else {"model": model}
        if not choice.get("model") or isinstance(choice["model"], int | float):
            raise ConfigError(
                f'{where} must name an embedding model, such as "openai/text-embedding-3-small", '
                'or a function of a text, as "python/FILE.py:FUNCTION".'
            )
        settings = self._complete(self._own(choice, where), where)
        if unused := choice.keys() & {*SAMPLING, "structured_output", "tools"}:
            raise ConfigError(f'{where}: an embedding model takes no "{min(unused)}". Remove it.')
        return self.models.embedder(settings, where)

    def _complete(self, own: dict[str, Any], where: str) -> ModelSettings:
        """A model's own settings, with the limits and endpoint that it takes from the project."""
        secrets.masked_settings(own)
        inherited = {key: getattr(self._settings, key) for key in _INHERITED}
        settings = parse(inherited | own, ModelSettings, where)
        settings = replace(settings, extra=as_values(settings.extra))
        if (template := request_template(settings, "applications")) and template.variables:
            raise ConfigError(
                f"{where}: {settings.model} uses <<{min(template.variables)}>>, but a judge gets "
                "no variables of the case. Send it <<messages>> or <<prompt>>."
            )
        if not own.keys() & {"api_base", "api_key"} and self._shares_endpoint(settings, where):
            project = self._settings
            settings = replace(settings, api_base=project.api_base, api_key=project.api_key)
        return settings

    def _with_schema(
        self, schema: dict[str, Any], settings: ModelSettings, own: dict[str, Any], where: str
    ) -> Model:
        settings = replace(settings, structured_output=StructuredOutput(schema=schema))
        model = self.models.get(settings, where, ("structured_output",))
        if "temperature" in own or model.info.reasons:
            return model
        # A judge should give the same verdict twice, where its model allows that.
        steady = replace(settings, temperature=0)
        return self.models.get(steady, where, ("structured_output", "temperature"))

    def _own(self, choice: Mapping[str, Any], where: str) -> dict[str, Any]:
        own = dict(choice)
        default = own.pop("model", None) or self._settings.judge_model
        if not default:
            raise ConfigError(
                f'{where} needs a model. Set "judge_model" in llmeval.yaml, or "model" on the '
                "judge. It never follows the model under test."
            )
        if callable(default):
            name = getattr(default, "__name__", "judge")
            return own | {"model": name, "providers": [{name: default}.get]}
        return (dict(default) if isinstance(default, Mapping) else {"model": default}) | own

    def _shares_endpoint(self, judge: ModelSettings, where: str) -> bool:
        """Whether a judge takes the project's `api_base` and `api_key`.

        Those belong to one provider: the subject's, or if it has none, the judges'.
        """
        if not (self._settings.api_base or self._settings.api_key):
            return False
        provider = self.models.provider(judge, where)
        if subjects := self.models.provider(self._settings, where):
            return provider == subjects
        self._providers |= {provider} - {None}
        if self._settings.api_key and len(self._providers) > 1:
            raise ConfigError(
                f'{where}: "api_key" would go to more than one provider. Give each judge its own.'
            )
        return True
