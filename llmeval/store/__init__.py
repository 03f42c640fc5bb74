"""Every run, in one SQLite file. docs/store.md describes the format."""

from llmeval.store.caseset import CaseSet
from llmeval.store.reader import Store

__all__ = ["CaseSet", "Store"]
