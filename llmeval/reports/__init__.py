"""Formats what `analysis` computes, for people and for programs."""

from llmeval.analysis.summary import Summary
from llmeval.analysis.tally import summarize

__all__ = ["Summary", "summarize"]
