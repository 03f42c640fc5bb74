"""Runs a model on this machine: finds its weights and serves them on a loopback port.

Importing this package is cheap: the runtime, the converter and the hub client load at first use.
"""

from llmeval.models.local.server import Server
from llmeval.models.local.weights import check, fetch

__all__ = ["DEFAULT_MODEL", "Server", "check", "fetch"]

DEFAULT_MODEL = "local/HuggingFaceTB/SmolLM2-360M-Instruct"
