"""A variant made ready to run: its subject, its prompt, its metrics and its rule."""

from msgspec.structs import replace

from llmeval import solvers
from llmeval.core import keys
from llmeval.core.parse import inside
from llmeval.core.rules import Rule
from llmeval.core.types import Case, Message, Turn, with_only
from llmeval.engine.grader import Grader
from llmeval.engine.rendering import Renderer
from llmeval.engine.rollup import PythonRule
from llmeval.models import Model
from llmeval.models.applications.definitions import request_template
from llmeval.solvers import Solver


class Job:
    """The variant of a `grader`. Raises ConfigError for anything wrong with its settings."""

    def __init__(self, grader: Grader) -> None:
        self.grader, self.models = grader, grader.models
        self.variant = variant = grader.variant
        self.settings = settings = variant.settings
        self.renderer = Renderer(variant.prompt, self.models.root)
        self.service = None
        """What the subject is sent, if it is an endpoint or a command."""
        if not self.renderer.code:
            self.service = request_template(settings, variant.place("applications"))
        self.subject = self._find_subject()
        self.cached = settings.cache and bool(self.subject and self.subject.info.kind == "chat")
        """Whether the replies of other runs may stand for its own."""
        self.inputs = None if settings.inputs is None else {*settings.inputs, *settings.vars}
        """The variables that the subject gets; None for all."""
        self.rule = Rule.parse(settings.rule, settings.n_tries, variant.place("rule"))
        self.python_rule = None
        if rollup := variant.tests.rollup:
            where = inside(variant.tests.where, "metrics_rollup")
            self.python_rule = PythonRule(rollup, self.models.root, where, settings.timeout)

    def _find_subject(self) -> Model | None:
        if self.renderer.code:
            return self.models.code(self.renderer.code, self.settings)
        return self.models.get(self.settings, self.variant.place("model"))

    @property
    def asked(self) -> set[str]:
        """The names in the placeholders of the prompt, and of an endpoint or a command."""
        return self.renderer.variables.names.union(self.service.variables if self.service else ())

    @property
    def variables(self) -> set[str]:
        """The names that the prompt, the subject and the test's metrics take from each case."""
        names = self.asked.union(self.settings.inputs or ())
        return names.union(*(metric.variables for metric in self.grader.shared))

    @property
    def called(self) -> list[Model]:
        """The subject and the judges: all of them, once the cases have been validated."""
        return [*filter(None, [self.subject]), *self.grader.judges]

    @property
    def runs_user_code(self) -> bool:
        """Whether its subject or one of the test's metrics is the user's own code."""
        application = bool(self.subject and self.subject.info.kind == "application")
        in_process = application and not self.service
        return in_process or any(metric.runs_user_code for metric in self.grader.shared)

    def bound(self, case: Case) -> Case:
        """The case with the shared variables in its input."""
        if not self.settings.vars:
            return case
        return replace(case, input=self.settings.vars | case.input | self.variant.swept_vars)

    def visible(self, case: Case) -> Case:
        """A bound case as the subject gets it. Under `inputs`, it gives no answer away."""
        if self.inputs is None or (self.subject and self.subject.info.kind == "recorded"):
            return case
        return Case(
            with_only(case, self.inputs).input,
            name=case.name,
            history=case.history,
            turns=tuple(Turn(turn.user) for turn in case.turns),
            where=case.where,
            position=case.position,
            key=case.key,
        )

    def solver(self, case: Case) -> Solver:
        """What produces the replies to a bound case."""
        opens_with_turn = bool(case.turns) and self.renderer.opens_with_turn(case)
        return solvers.choose(case, self.settings, opens_with_turn=opens_with_turn)

    def request_key(self, case: Case, messages: list[Message], solver: Solver) -> str:
        """The hash of all that determines the replies to a bound case."""
        if not self.subject:
            return ""
        seen: tuple[object, ...] | None = None
        if self.subject.info.kind != "chat":
            shown = self.visible(case)
            seen = shown.input, shown.name, shown.outputs or None
            if shown.steps is not None or shown.context is not None:
                seen += (shown.steps, shown.context)
            if shown.unreported:
                seen += ("unreported",)
        return keys.request_key(self.subject.info.identity, messages, solver.script, seen, case)


class GradingJob(Job):
    """A job that only grades replies, so it needs no subject."""

    def _find_subject(self) -> None:
        return None
