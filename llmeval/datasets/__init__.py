"""Cases from files, from a test's `references` and from Python, and ways to choose among them."""

from llmeval.datasets.cases import inline_cases, read_cases
from llmeval.datasets.files import read_rows
from llmeval.datasets.selection import refuse_unmatched, select

__all__ = ["inline_cases", "read_cases", "read_rows", "refuse_unmatched", "select"]
