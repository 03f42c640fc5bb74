"""Streams tries: samples each case, scores each reply, and tells listeners as it goes."""

from llmeval.engine.ambient import AMBIENT
from llmeval.engine.budget import Budget
from llmeval.engine.job import Job
from llmeval.engine.running import Engine, Work
from llmeval.engine.session import Archive, Session

__all__ = ["AMBIENT", "Archive", "Budget", "Engine", "Job", "Session", "Work"]
