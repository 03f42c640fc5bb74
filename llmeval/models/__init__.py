"""One async interface to every subject and judge, and the only code that talks to providers."""

from llmeval.models.application import Call
from llmeval.models.base import Asker, Model, Request
from llmeval.models.registry import Models

__all__ = ["Asker", "Call", "Model", "Models", "Request"]
