"""Streams tries: samples each case, scores each reply, and tells listeners as it goes."""

from llmeval.engine.budget import Budget
from llmeval.engine.client import Archive, Session
from llmeval.engine.context import RUN_CONTEXT
from llmeval.engine.job import Job
from llmeval.engine.scheduler import Engine, Work

__all__ = ["RUN_CONTEXT", "Archive", "Budget", "Engine", "Job", "Session", "Work"]
