"""Computes from stored runs: summaries, rankings, comparisons and the regression gate."""
