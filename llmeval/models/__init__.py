"""One async interface to every subject and judge, and the only code that talks to providers."""

from llmeval.models.applications.python import Call
from llmeval.models.base import Model, ModelClient, Request
from llmeval.models.registry import Models

__all__ = ["Call", "Model", "ModelClient", "Models", "Request"]
