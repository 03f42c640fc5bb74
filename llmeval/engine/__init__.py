"""Streams tries: samples each case, scores each reply, and tells listeners as it goes."""

from llmeval.engine.budget import Budget
from llmeval.engine.client import Client
from llmeval.engine.job import Job
from llmeval.engine.ordering import Work
from llmeval.engine.scheduler import Scheduler

__all__ = ["Budget", "Client", "Job", "Scheduler", "Work"]
