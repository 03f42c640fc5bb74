"""The metrics that score a reply: built-in checks, the user's Python, and judges."""

from llmeval.metrics.base import Context, Grade, Metric
from llmeval.metrics.registry import build, is_allowed_in_dataset, is_skipped
from llmeval.metrics.samples import Sample
from llmeval.metrics.structure import Structure

__all__ = [
    "Context",
    "Grade",
    "Metric",
    "Sample",
    "Structure",
    "build",
    "is_allowed_in_dataset",
    "is_skipped",
]
