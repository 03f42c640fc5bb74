"""The metric `judge: {like: NAME}`: a judge that scores as one reviewer would."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

from msgspec.structs import replace

from llmeval.core.errors import ConfigError, JudgeError
from llmeval.core.jsontext import digest
from llmeval.core.parse import about, inside, parse
from llmeval.core.settings import ModelSettings, Options
from llmeval.core.types import Message, Score, Status
from llmeval.judges import images_in
from llmeval.metrics import Context, Metric, Sample
from llmeval.models import Model, ModelClient
from llmeval.review.calibration import FEWEST, Calibration
from llmeval.review.drafting import DraftJudge, History, Material
from llmeval.review.exchanges import Exchange
from llmeval.review.reviewers import known_reviewer
from llmeval.review.scales import ReviewScale
from llmeval.store.reviews import Draft, Review


class Like(Options, frozen=True):
    """The options of a judge that scores as a reviewer would. Model settings may be added."""

    like: Annotated[str, about("The reviewer's name.")]
    scale: Annotated[str, about("Default: that of their latest review.")] | None = None
    pass_at: Annotated[float, about("The lowest score that passes.")] | None = None


StoredDrafts = Callable[[str, str, str], dict[str, Draft]]
"""Looks up the drafts for a reviewer, a scale's name and a judge's identity, by reply."""


class ReviewerJudge(Metric):
    """A judge that is shown one person's reviews, and calibrated to their scores.

    It takes the project's `reviews` and `stored_drafts` as they are when it is built. No review of
    a case has a part in that case's scores.
    """

    calibrates = True

    def __init__(
        self,
        options: Mapping[str, Any],
        context: Context,
        where: str,
        reviews: Sequence[Review],
        stored_drafts: StoredDrafts,
    ) -> None:
        choice = {k: v for k, v in options.items() if k in ModelSettings.__struct_fields__}
        spec = parse({k: v for k, v in options.items() if k not in choice}, Like, where)
        self._reviewer = known_reviewer(spec.like, reviews, inside(where, "like"))
        reviews = [review for review in reviews if review.reviewer == self._reviewer]
        scale = ReviewScale.parse(spec.scale or reviews[-1].scale, inside(where, "scale"))
        self._draft_judge = DraftJudge(scale, context.judges, where, choice)
        self._drafts = stored_drafts(self._reviewer, scale.name, self._draft_judge.identity)
        self._history = History(reviews, scale)
        if not self._history.reviews:
            raise ConfigError(f"{where}: {self._reviewer} has no reviews on {scale.name}.")
        self._pass_at = 1 if scale.binary and spec.pass_at is None else spec.pass_at
        if self._pass_at is not None:
            scale.check_threshold(self._pass_at, inside(where, "pass_at"))
        self.name, self.models = f"like_{self._reviewer}", [self._draft_judge.model]
        self.decides = self._pass_at is not None
        known = [point[:4] for point in self._history.points(self._drafts)]
        self.identity = digest((self._draft_judge.identity, self._history.reviews, known))
        self._ready: asyncio.Future[dict[str, Draft]] | None = None

    def _material(self, sample: Sample) -> Material:
        exchange = Exchange.of(*sample.from_the_start())
        examples = self._history.nearest(exchange, sample.case.key)
        return Material(exchange, examples, images_in(sample.messages))

    def requests(self, sample: Sample) -> list[tuple[Model, list[Message]]]:
        messages = self._draft_judge.messages(*self._material(sample))
        return [(self._draft_judge.model, messages)]

    def unasked(self) -> Score:
        lowest = self._draft_judge.lowest()
        return replace(lowest, status="fail" if self.decides else "ungraded")

    async def _calibration(self, client: ModelClient, case_key: str, key: str) -> Calibration:
        """A calibration that leaves out this case's reviews, and every draft that was shown one."""
        history = self._history
        self._ready = self._ready or asyncio.ensure_future(
            self._drafted(client, history, self._drafts)
        )
        drafts = await asyncio.shield(self._ready)
        held = {key, *(review.key for review in history.reviews if review.case_key == case_key)}
        drafts = {k: d for k, d in drafts.items() if held.isdisjoint([k, *d.examples.values()])}
        fitted = Calibration(history.points(drafts), history.scale)
        if fitted.thin:  # too few drafts are left, so draft anew without those reviews
            history = History((r for r in history.reviews if r.key not in held), history.scale)
            points = history.points(await self._drafted(client, history, drafts))
            fitted = Calibration(points, history.scale)
        return fitted

    async def _drafted(
        self, client: ModelClient, history: History, had: dict[str, Draft]
    ) -> dict[str, Draft]:
        """`had`, with the further drafts that calibrating on this history needs."""
        wanted = history.undrafted(had) if len(history.own) >= FEWEST else []
        made = await asyncio.gather(*(self._draft_judge.draft(client, *each) for each in wanted))
        drafts = had | {draft.key: draft for draft, _ in made if draft}
        failures = [score.reason for draft, score in made if not draft]
        if failures and len(drafts) < max(FEWEST, len(failures)):
            raise JudgeError(f"it could not be calibrated: {failures[0]}")
        return drafts

    async def score(self, sample: Sample, client: ModelClient) -> Score:
        material = self._material(sample)
        fitted = await self._calibration(client, sample.case.key, material.exchange.key)
        draft, score = await self._draft_judge.draft(client, *material)
        if not draft:
            return score
        scale = self._history.scale
        value, note = scale.nearest(fitted.estimate(draft.score)), fitted.describe(self._reviewer)
        status: Status = "ungraded"
        if self._pass_at is not None:
            lowest = min(scale.nearest(fitted.estimate(end)) for end in (scale.min, scale.max))
            if lowest >= self._pass_at > draft.score:
                value = scale.min + int(draft.score - scale.min)
                note = "The history would pass any reply, so the judge's own score stands."
            status = "pass" if value >= self._pass_at else "fail"
        return replace(
            score,
            status=status,
            value=bool(value) if scale.binary else value,
            normalized=(value - scale.min) / scale.span,
            reason=f"{draft.comment} (A model scoring like {self._reviewer}. {note})",
        )
