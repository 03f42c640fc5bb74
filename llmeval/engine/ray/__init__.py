"""`engine: ray`. What needs a processor runs on workers: Python metrics, apps and local models.

Scheduling, hosted calls and the store stay with the driver. So limits and the budget hold for the
whole run, and a worker that dies takes no paid reply with it.
"""

from llmeval.engine.ray.remote import Cluster, ClusterGrader

__all__ = ["Cluster", "ClusterGrader"]
