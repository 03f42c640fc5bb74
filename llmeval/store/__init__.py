"""Every run, in one SQLite file. docs/store.md describes the format."""

from llmeval.store.calls import Calls
from llmeval.store.caseset import CaseSet
from llmeval.store.recorder import Recorder
from llmeval.store.runs import Store

__all__ = ["Calls", "CaseSet", "Recorder", "Store"]
