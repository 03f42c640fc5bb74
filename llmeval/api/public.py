"""The names that `import llmeval` offers."""

from llmeval.api.asserting import Inconclusive, assert_passes, assert_passes_async
from llmeval.api.experiments import run_experiment, run_experiment_async
from llmeval.api.judging import (
    Judgement,
    ask,
    ask_async,
    binary,
    binary_async,
    pairwise,
    pairwise_async,
    scalar,
    scalar_async,
)
from llmeval.api.optimizing import optimize_prompt, optimize_prompt_async
from llmeval.api.projects import load_run, load_runs, rescore, rescore_async, run, run_async
from llmeval.api.racing import race, race_async
from llmeval.api.regression import BaselineResults, run_against, run_against_async
from llmeval.api.results import Aggregate, Result, Results
from llmeval.core import __version__ as __version__
from llmeval.core.errors import ConfigError, JudgeError, LlmevalError, ModelError, StoreError
from llmeval.core.events import Event
from llmeval.core.types import Case, Preference, Reply, Score, Step, ToolCall, Turn, Usage
from llmeval.judges import CRITERIA, SCALES, Scale
from llmeval.metrics import Grade, Sample
from llmeval.models import Call
from llmeval.optimize.gain import Optimization
from llmeval.optimize.standings import RaceResult
from llmeval.solvers import ToolContext

__all__ = [
    "CRITERIA",
    "SCALES",
    "Aggregate",
    "BaselineResults",
    "Call",
    "Case",
    "ConfigError",
    "Event",
    "Grade",
    "Inconclusive",
    "JudgeError",
    "Judgement",
    "LlmevalError",
    "ModelError",
    "Optimization",
    "Preference",
    "RaceResult",
    "Reply",
    "Result",
    "Results",
    "Sample",
    "Scale",
    "Score",
    "Step",
    "StoreError",
    "ToolCall",
    "ToolContext",
    "Turn",
    "Usage",
    "ask",
    "ask_async",
    "assert_passes",
    "assert_passes_async",
    "binary",
    "binary_async",
    "load_run",
    "load_runs",
    "optimize_prompt",
    "optimize_prompt_async",
    "pairwise",
    "pairwise_async",
    "race",
    "race_async",
    "rescore",
    "rescore_async",
    "run",
    "run_against",
    "run_against_async",
    "run_async",
    "run_experiment",
    "run_experiment_async",
    "scalar",
    "scalar_async",
]
