"""What is kept about a run and its variants, apart from the tries."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from llmeval.core.rules import Rule
from llmeval.core.settings import Gate
from llmeval.core.types import Data, Message, Try, Verdict

SUBJECT = "subject"
"""The key in `VariantInfo.files` for what an application or a tool read."""
RULE = "metrics_rollup"
"""Likewise for a Python rule."""


class Source(Data, frozen=True):
    """A hash of what a check depends on besides its YAML, such as a function's code."""

    hash: str
    """Empty if that could not be worked out."""
    variables: list[str] | None = []
    """The variables that its Python reads from a case. None if it may read anything of the case."""


class VariantInfo(Data, frozen=True, kw_only=True):
    """A variant as reports know it. Nothing here is secret."""

    prompt: str
    model: str
    label: str
    """Unique in its run, such as `math temperature=0.7`: the prompt, and what the sweep varies."""
    name: str = ""
    """What reports call it, such as `temperature=0.7`: only what tells it apart in its run."""
    params: dict[str, Any] = {}
    """The sampling parameters that were set, `extra`, and each shared variable as `vars.<name>`."""
    params_name: str | None = None
    dataset: str | None = None
    overrides: list[str] = []
    """The overrides that select this one variant from the project."""
    settings: dict[str, Any] = {}
    template: list[Message] = []
    """The prompt's messages with their placeholders."""
    metrics: list[Any] = []
    """The test's metrics as they were written."""
    rule: Rule
    """Passes needed out of `n_tries`, which is `rule.total`."""
    rule_name: str
    """The rule as it was written, or the name of the Python rule that replaces it."""
    python_rule: bool = False
    min_pass_rate: float = 1
    gates: list[Gate] = []
    """Those of the setting `gates` that match one of its cases."""
    early_stop: bool = False
    n_cases: int = 0
    identity: str = ""
    """A hash of its prompt, model, parameters and choice of cases."""
    sources: dict[str, Source] = {}
    """For each Python metric, judge and Python rule. Format 1 did not record them."""
    application: str = ""
    """A hash of the code that gave the replies, if the subject is written in Python."""
    tools: dict[str, str] = {}
    """Likewise for each Python tool that llmeval ran."""
    files: dict[str, dict[str, str]] = {}
    """What user code read, by `SUBJECT` or a metric's name: a hash for each key of `reads`."""
    race_within: float | None = None
    """In a race, how many percentage points below the best its winner may be."""
    id: int = 0
    """Its row in the store."""

    @property
    def failed_in(self) -> int | None:
        """The run whose failing cases were chosen for this variant, as by `run --failed`."""
        return self.settings.get("failed_in")

    def verdict_so_far(self, tries: Iterable[Try]) -> Verdict:
        """A case's verdict by `rule`; inconclusive for a Python rule, which only a run calls."""
        if self.python_rule:
            return "inconclusive"
        statuses = [attempt.status for attempt in tries]
        return self.rule.verdict(statuses.count("pass"), statuses.count("fail"))


Origin = Literal["run", "rescore", "experiment", "pytest", "race", "optimize"]
RunState = Literal["running", "finished", "stopped", "interrupted"]

RACE_WON = "the race has a winner."
"""Why a race was stopped."""

HAS_WON = " won the race."
"""Follows the winner's name, in a notice of each race that found one."""


class Revision(NamedTuple):
    """A git commit, and whether the working tree differed from it."""

    commit: str
    dirty: bool


class RunInfo(Data, frozen=True, kw_only=True):
    """One invocation. Times are UTC, in ISO 8601."""

    id: int
    started: str
    finished: str | None
    state: RunState
    """`stopped` by a budget or a broken model; `interrupted` by Ctrl-C, a kill or a full disk."""
    origin: Origin
    source: int | None
    """The run whose replies a rescore graded, or which this run continues."""
    overrides: list[str]
    notices: list[str]
    """Each warning, and each reason why work was stopped, once."""
    name: str | None = None
    """What `--name` gave."""
    commit: str | None = None
    """The git commit at which the replies were made. None if git could not tell."""
    dirty: bool | None = None
    """Whether the working tree differed from `commit`."""
    imported: str | None = None
    """The baseline file that it came from. Such a run is never the project's latest."""

    @property
    def revision(self) -> Revision | None:
        return Revision(self.commit, bool(self.dirty)) if self.commit else None

    @property
    def stands_for_project(self) -> bool:
        """Whether it says how the project does as it is here.

        A race or an optimization is meant to have losers and to leave cases out. An imported run
        was made elsewhere.
        """
        return self.origin not in ("race", "optimize") and not self.imported

    @property
    def winner(self) -> str | None:
        """The name of the variant that won it, if it is a race."""
        named = (text.removesuffix(HAS_WON) for text in self.notices if text.endswith(HAS_WON))
        return next(named, None) if self.origin == "race" else None

    @property
    def continues(self) -> int | None:
        """The run that this one went on from, as by `--resume`."""
        return self.source if self.origin in ("run", "race", "optimize") else None
