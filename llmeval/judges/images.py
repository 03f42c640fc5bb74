"""The images of a prompt, which its judge must see too."""

from collections.abc import Iterable

from llmeval.core.errors import ConfigError
from llmeval.core.types import Message
from llmeval.models import Model, catalog

Image = dict[str, str]
"""An image's `file` and `sha256`, as a message holds it."""


def images_in(messages: Iterable[Message]) -> list[Image]:
    """The images of a conversation, in order."""
    return [image for message in messages for image in message.get("images", ())]


def require_vision(model: Model, where: str) -> None:
    """Raise ConfigError for a model known to take no images. An unknown one is sent them."""
    provider, _, name = model.info.name.partition("/")
    if model.info.kind != "chat":  # the user's function gets them in its messages
        return
    known = catalog.entry(provider, name)
    if provider == "local" or (known and not known.get("supports_vision")):
        raise ConfigError(
            f"{where.rstrip(':')}: the prompt has images, which the judge {model.info.name} cannot "
            'see. Choose a model with vision in "judge_model", or in the judge\'s "model".'
        )
