"""Loads and calls the user's own Python, so that it can neither crash nor stall a run."""

from llmeval.usercode.calling import APART, Hung, call
from llmeval.usercode.loading import Snippet, explain, fingerprint, load

__all__ = ["APART", "Hung", "Snippet", "call", "explain", "fingerprint", "load"]
