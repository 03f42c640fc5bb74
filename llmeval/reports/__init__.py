"""Reads runs back: one summary of a run, and renderers that only format it."""

from llmeval.reports.summary import Summary, VariantSummary
from llmeval.reports.tally import summarize

__all__ = ["Summary", "VariantSummary", "summarize"]
