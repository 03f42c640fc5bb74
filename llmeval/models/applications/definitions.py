"""Finds the definition that `model: app/NAME` stands for, and checks its keys."""

from llmeval.core.errors import ConfigError, suggest
from llmeval.core.parse import inside
from llmeval.core.settings import APPLICATION_PREFIX, ModelSettings
from llmeval.models.applications.command_template import CommandTemplate
from llmeval.models.applications.endpoint_template import EndpointTemplate

ServiceTemplate = CommandTemplate | EndpointTemplate


def request_template(settings: ModelSettings, where: str) -> ServiceTemplate | None:
    """What the model is sent, if it is one of the `applications`, which are at `where`."""
    if (definition := settings.application) is None:
        return None
    where = inside(where, settings.model.removeprefix(APPLICATION_PREFIX))
    if bool(definition.url) == bool(definition.command):
        raise ConfigError(f'{where} needs either "url" or "command", and not both.')
    if definition.url:
        return EndpointTemplate(definition, where)
    for key in ("method", "headers", "body"):
        if getattr(definition, key):
            raise ConfigError(
                f'{where} has "{key}", which only goes with "url". Remove it: a command gets '
                "{input, messages, session} as JSON on standard input."
            )
    return CommandTemplate(definition, where)


def unknown_application(settings: ModelSettings, where: str) -> ConfigError:
    """The error for an `app/NAME` that has no definition."""
    name = settings.model.removeprefix(APPLICATION_PREFIX)
    hint = f'Add one, as in "applications: {{{name}: {{url: http://localhost:8000/chat}}}}".'
    return ConfigError(
        f'{where} is "{settings.model}", but "applications" has no "{name}". '
        + (suggest(name, settings.applications) if settings.applications else hint)
    )
