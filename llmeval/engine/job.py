"""A variant made ready to run: its subject, its prompt, its metrics and its rule."""

from collections.abc import Iterator

from msgspec.structs import replace

from llmeval import solvers
from llmeval.core import keys
from llmeval.core.parse import inside
from llmeval.core.rules import Rule
from llmeval.core.types import Case, Message, Turn, with_only
from llmeval.engine.grader import Grader
from llmeval.engine.rendering import Renderer
from llmeval.engine.rollup import PythonRule
from llmeval.engine.scoring import Scorer
from llmeval.models import Model
from llmeval.models.applications.definitions import request_template
from llmeval.solvers import SimulatedUser, Solver, Toolbox
from llmeval.solvers.simulated_user import GOAL, opens


class Job:
    """Makes the variant of a `grader` ready to run. Raises ConfigError for a wrong setting."""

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
        self.user = None
        if settings.user is not None:
            self.user = SimulatedUser(settings.user, variant.prompt, variant.place("user"))
        self.tools: Toolbox | None = None
        self.simulated: SimulatedUser | None = None
        """Its `user`, unless the conversations are recorded or only graded again."""
        if self.subject and self.subject.info.kind != "recorded":
            self.tools = Toolbox.of(settings, self.models, variant.place("tools"))
            if self.user:
                self.user.load(grader.judge_models, settings.judge_model)
                self.simulated = self.user
        only_chat = all(model.info.kind == "chat" for model in self._participants)
        is_reusable = bool(self.subject) and only_chat and not self._has_python_tool
        self.cached = settings.cache and is_reusable
        """Whether it may reuse the tries of other runs."""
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
    def _participants(self) -> list[Model]:
        """The subject, and the simulated user's model."""
        return [*filter(None, [self.subject, self.simulated.model if self.simulated else None])]

    @property
    def _has_python_tool(self) -> bool:
        return bool(self.tools and self.tools.targets)

    @property
    def asked(self) -> set[str]:
        """The names in the placeholders of the prompt, and of an endpoint or a command."""
        return self.renderer.variables.names.union(self.service.variables if self.service else ())

    @property
    def user_variables(self) -> set[str]:
        """The names that the simulated user takes from each case."""
        return self.user.variables.names if self.user else set()

    @property
    def variables(self) -> set[str]:
        """The names that the prompt, the subject, the user and the metrics take from each case."""
        graded = {name for metric in self.grader.shared for name in metric.variables}
        if self.user:
            graded.discard(GOAL)
        return graded.union(self.asked, self.settings.inputs or (), self.user_variables)

    @property
    def called(self) -> list[Model]:
        """The subject, the user and the judges: all, once the cases have been validated."""
        return [*self._participants, *self.grader.judges]

    @property
    def runs_user_code(self) -> bool:
        """Whether its subject, a tool or one of the test's metrics is the user's own code."""
        in_process = [
            model for model in self._participants if not (self.service and model is self.subject)
        ]
        application = any(model.info.kind == "application" for model in in_process)
        python_metric = any(metric.runs_user_code for metric in self.grader.shared)
        return application or self._has_python_tool or python_metric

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

    def first_messages(self, case: Case) -> list[Message]:
        """The subject's first request, with a placeholder for what a simulated user will say."""
        messages = self.renderer.render(case)
        if self.simulated and opens(messages):
            return [*messages, {"role": "user", "content": "(the simulated user's first message)"}]
        return messages

    def graded(self, case: Case) -> Case:
        """A bound case as metrics get it."""
        return self.user.with_goal(case) if self.user else case

    def checks(self, case: Case) -> Iterator[tuple[int | None, Scorer, Case]]:
        """`Grader.checks` for a bound case."""
        return self.grader.checks(self.graded(case))

    def solver(self, case: Case) -> Solver:
        """What produces the replies to a bound case."""
        opens_with_turn = bool(case.turns) and self.renderer.opens_with_turn(case)
        return solvers.choose(case, self.tools, self.simulated, opens_with_turn=opens_with_turn)

    def request_key(self, case: Case, messages: list[Message], solver: Solver) -> str:
        """The hash of all that determines the replies to a bound case."""
        if not self.subject:
            return ""
        seen: tuple[object, ...] | None = None
        if self.subject.info.kind != "chat" or (self.tools and self.tools.takes_context):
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
