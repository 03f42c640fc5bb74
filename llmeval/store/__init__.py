"""Every run, in one SQLite file. docs/store.md describes the format."""

from llmeval.store.calls import Calls
from llmeval.store.caseset import CaseSet
from llmeval.store.reader import Store
from llmeval.store.writer import RunWriter

__all__ = ["Calls", "CaseSet", "RunWriter", "Store"]
