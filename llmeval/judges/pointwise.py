"""Binary and scalar judges, alone or as a panel."""

import asyncio
import statistics
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from msgspec.structs import replace

from llmeval.core.errors import ConfigError, shown, suggest
from llmeval.core.judge_layout import fenced, fenced_prompt, is_worth_caching, standard_first
from llmeval.core.parse import about, inside, parse
from llmeval.core.placeholders import Template, Variables
from llmeval.core.rules import Rule
from llmeval.core.settings import ModelSettings, Options
from llmeval.core.types import Document, Message, Score, Status, total_usage
from llmeval.judges import protocol
from llmeval.judges.images import Image
from llmeval.judges.models import JudgeModels
from llmeval.judges.rubrics import CONTEXT, RUBRICS, documents_text, find_rubric, given_documents
from llmeval.judges.scales import CRITERIA, Scale, find_scale
from llmeval.models import Model, ModelClient

_OWN_VARIABLES = ("prompt", "response", "rubric", "scoring_scale", "metrics")
_MATERIAL = {
    "response": "The prompt that the assistant got:\n<<prompt>>\n\nIts response:\n<<response>>",
    # A right response must not make up for documents that lack the answer.
    "context": "The prompt that a context was retrieved for:\n<<prompt>>",
    "conversation": "A conversation:\n<<prompt>>\n\nThe assistant's last response:\n<<response>>",
}
_PASSES = "It passes if it meets that requirement, or the answer to it is yes."


class JudgeSpec(Options, frozen=True):
    """A judge. It is scalar if it has a scale, criteria or pass_at. Model settings may be added."""

    rubric: Annotated[str, about(f"What to judge, or one of {', '.join(RUBRICS)}.")] = ""
    scale: Annotated[str, about("1-3, 1-5 or 1-10.")] | Scale | None = None
    pass_at: Annotated[float, about("The lowest score that passes.")] | None = None
    criteria: Annotated[
        list[str | dict[str, str]], about("Built-in names, or name: description.")
    ] = []
    combine: Annotated[
        Literal["each", "mean"], about("Whether each criterion must reach pass_at, or their mean.")
    ] = "each"
    prompt: Annotated[str, about("Replaces the judge's prompt.")] | None = None
    models: Annotated[list[str | dict[str, Any]], about("A panel of judges.")] = []


class Judge:
    """Grades a response. `spec` is a rubric, or JudgeSpec's keys with any model settings."""

    def __init__(self, spec: str | Mapping[str, Any], models: JudgeModels, where: str) -> None:
        given = dict(spec) if isinstance(spec, Mapping) else {"rubric": spec}
        choice = {key: given.pop(key) for key in ModelSettings.__struct_fields__ if key in given}
        if unknown := sorted(given.keys() - set(JudgeSpec.__struct_fields__)):
            known = (*JudgeSpec.__struct_fields__, *ModelSettings.__struct_fields__)
            raise ConfigError(
                f'{where} has an unknown key "{unknown[0]}". {suggest(unknown[0], known)}'
            )
        self.spec = own = parse(given, JudgeSpec, where)
        self.criteria = _criteria(own, inside(where, "criteria"))
        self.scale = _scale(own, where)
        if not (own.rubric.strip() or self.scale or own.prompt):
            raise ConfigError(f'{where} needs a question to answer, in "rubric".')
        self.rubric = find_rubric(own.rubric, where)
        self._rubric = Template(self.rubric.text, where)
        self._rubric_with_documents = Template(
            self.rubric.text.replace(CONTEXT, "<<context>>"), where
        )
        self._task = self._template(inside(where, "prompt"))
        listed = "\n".join(f"- {name}: {text}" for name, text in self.criteria.items())
        self._criteria = Template(listed, inside(where, "criteria"))
        self._scale = Template(_described(self.scale), inside(where, "scale"))
        templates = self._rubric, self._task, self._criteria, self._scale
        self.variables = Variables(templates, given=_OWN_VARIABLES)
        self._schema = self._verdict_schema()
        if own.models and "model" in choice:
            raise ConfigError(f'{where} has both "model" and "models". Keep one.')
        members = [choice | {"model": member} for member in own.models] or [choice]
        self.models = [models.get(member, self._schema, where) for member in members]
        if len({model.info.identity for model in self.models}) < len(self.models):
            raise ConfigError(f"{where} has the same judge twice in its panel. Remove one.")

    def _template(self, where: str) -> Template:
        needed = {
            "rubric": ("What to judge:", self.spec.rubric),
            "metrics": ("Score each of these criteria on its own:", self.criteria),
            "scoring_scale": ("The scale:", self.scale),
        }
        parts = [f"{title}\n<<{name}>>" for name, (title, given) in needed.items() if given]
        if self.spec.prompt is None:
            return Template(self._default_task("\n\n".join(parts)), where)
        template = Template(self.spec.prompt, where)
        names = ["prompt", "response", *(name for name, (_, given) in needed.items() if given)]
        if missing := [f"<<{name}>>" for name in names if name not in template.names]:
            raise ConfigError(f"{where} must contain {' and '.join(missing)}.")
        return template

    def _default_task(self, standard: str) -> str:
        """`standard` has the placeholders of the rubric, the criteria and the scale."""
        judged = self.rubric.about
        verb = f"Score the {judged}." if self.scale else f"Decide whether the {judged} passes."
        task = f"{_MATERIAL[judged]}\n\n{verb}\n\n"
        ending = "" if self.scale else f"\n\n{_PASSES}"
        written = "".join([self.rubric.text, *self.criteria.values(), _described(self.scale)])
        if is_worth_caching(written.partition("<<")[0]):  # the part that no case changes
            return standard_first(task, standard) + ending
        return task + standard + ending

    def _verdict_schema(self) -> dict[str, Any]:
        if not self.scale:
            return protocol.reasoned(passed={"type": "boolean"})
        score = {"type": "integer", "minimum": self.scale.min, "maximum": self.scale.max}
        one = protocol.reasoned(score=score)
        return (
            protocol.record(**dict.fromkeys(self.criteria, one)) if len(self.criteria) > 1 else one
        )

    def messages(
        self,
        prompt: str,
        response: str,
        variables: Mapping[str, Any],
        images: Sequence[Image] = (),
        documents: Sequence[Document] | None = None,
    ) -> list[Message]:
        """What each member of the panel is sent.

        `images` are the prompt's. `documents` were retrieved, and replace the variable `context`.
        """
        values = {**variables, **dict.fromkeys(_OWN_VARIABLES, "")}
        if documents is None and self.rubric.about == "context":
            documents = given_documents(variables["context"])
        rubric = self._rubric
        if documents is not None:
            rubric = self._rubric_with_documents
            values["context"] = fenced(documents_text(documents))
        values |= {"prompt": fenced_prompt(prompt), "response": fenced(response)}
        values["metrics"] = self._criteria.fill(values)
        values["scoring_scale"] = self._scale.fill(values)
        values["rubric"] = rubric.fill(values)
        return protocol.conversation(self._task.fill(values), self._schema, images)

    def lowest(self) -> Score:
        """The worst score that it can give, at no cost."""
        if not self.scale:
            return Score("judge", "fail", False, normalized=0)
        return self._for_all_criteria(self._on_scale("judge", self.scale.min, ""))

    def _for_all_criteria(self, whole: Score) -> Score:
        return replace(whole, parts=tuple(replace(whole, name=key) for key in self.criteria))

    async def grade(
        self,
        client: ModelClient,
        prompt: str,
        response: str,
        variables: Mapping[str, Any],
        images: Sequence[Image] = (),
        documents: Sequence[Document] | None = None,
    ) -> Score:
        """A score named "judge". A judge that gives no verdict makes its status "error"."""
        messages = self.messages(prompt, response, variables, images, documents)
        if len(self.models) == 1:
            return replace(await self._vote(client, self.models[0], messages), name="judge")
        votes = await asyncio.gather(*(self._vote(client, m, messages) for m in self.models))
        return self._panel(votes)

    async def _vote(self, client: ModelClient, model: Model, messages: list[Message]) -> Score:
        answer = await protocol.ask(client, model, messages)
        name, data = model.info.name, answer.data
        if answer.error:
            score = Score(name, "error", reason=answer.error)
        elif self.scale:
            score = self._scored(name, data)
        else:
            passed = data["passed"]
            score = Score(name, "pass" if passed else "fail", passed, data["reasoning"], +passed)
        return replace(score, usage=answer.usage, cost=answer.cost)

    def _scored(self, name: str, data: Any) -> Score:
        if len(self.criteria) < 2:
            return self._for_all_criteria(self._on_scale(name, data["score"], data["reasoning"]))
        parts = tuple(
            self._on_scale(key, data[key]["score"], data[key]["reasoning"]) for key in self.criteria
        )
        reason = "\n".join(f"{part.name} {part.value}: {part.reason}" for part in parts)
        mean = self._on_scale(name, statistics.mean(part.value for part in parts), reason)
        weak = self.spec.combine == "each" and any(part.status == "fail" for part in parts)
        return replace(mean, status="fail" if weak else mean.status, parts=parts)

    def _on_scale(self, name: str, value: float, reason: str) -> Score:
        assert self.scale
        status: Status = "ungraded"
        if self.spec.pass_at is not None:
            status = "pass" if value >= self.spec.pass_at else "fail"
        span = self.scale.min, self.scale.max
        return Score(name, status, value, reason, self.scale.normalized(value), span)

    def _panel(self, votes: list[Score]) -> Score:
        """A majority of the whole panel decides, so that a member's error never helps a pass."""
        rule = Rule.parse("majority", len(votes))
        statuses = [vote.status for vote in votes]
        verdict = rule.verdict(statuses.count("pass"), statuses.count("fail"))
        given = sorted((vote for vote in votes if vote.status != "error"), key=lambda v: v.value)
        tally = ", ".join(
            f"{vote.name} {vote.status if vote.value is None or not self.scale else vote.value}"
            for vote in votes
        )
        if verdict == "inconclusive" and statuses.count("ungraded") < rule.need:
            cause = next(vote.reason for vote in votes if vote.status == "error")
            score = Score("judge", "error", reason=f"The panel is undecided ({tally}): {cause}")
        else:
            middle = given[(len(given) - 1) // 2]  # of two, the lower, as a tie is no pass
            split = "disagrees" if len({vote.value for vote in given}) > 1 else "agrees"
            status = "ungraded" if verdict == "inconclusive" else verdict
            reason = f"The panel {split} ({tally}). {middle.reason}"
            score = replace(middle, name="judge", status=status, reason=reason)
        usage, cost = total_usage(votes)
        return replace(score, usage=usage, cost=cost, votes=tuple(votes))


def _criteria(spec: JudgeSpec, where: str) -> dict[str, str]:
    criteria: dict[str, str] = {}
    for item in spec.criteria:
        if isinstance(item, str) and item not in CRITERIA:
            raise ConfigError(
                f"{where} has {shown(item)}, which is not built in. {suggest(item, CRITERIA)} "
                f'Write your own as "{item}: what it means".'
            )
        criteria |= {item: CRITERIA[item]} if isinstance(item, str) else item
    return criteria


def _described(scale: Scale | None) -> str:
    return f"From {scale.min} to {scale.max}.\n{scale.description}" if scale else ""


def _scale(spec: JudgeSpec, where: str) -> Scale | None:
    scalar = spec.criteria or spec.pass_at is not None or "<<scoring_scale>>" in (spec.prompt or "")
    if spec.scale is None and not scalar:
        return None
    scale = find_scale(spec.scale or "1-5", inside(where, "scale"))
    if spec.pass_at is not None and not scale.min < spec.pass_at <= scale.max:
        raise ConfigError(
            f"{inside(where, 'pass_at')} is {spec.pass_at:g}, but must be a score above "
            f"{scale.min} and at most {scale.max}; otherwise every reply fares the same."
        )
    return scale
