"""Asks a judge for the review that one person would write, showing it their nearest reviews."""

import functools
import heapq
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from llmeval.core import keys
from llmeval.core.jsontext import digest
from llmeval.core.judge_layout import fenced
from llmeval.core.types import Message, Score
from llmeval.judges import Image, Judge, JudgeModels, Scale
from llmeval.models import ModelClient
from llmeval.reports.wording import shortened
from llmeval.review.calibration import Point
from llmeval.review.exchanges import Exchange
from llmeval.review.scales import ReviewScale
from llmeval.store.reviews import Draft, Review

EXAMPLES = 4
REMEMBERED = 500  # examples are chosen from this many of a reviewer's latest reviews
CALIBRATED_ON = 40  # the judge also scores this many reviewed replies, to be calibrated


class Material(NamedTuple):
    """What a judge is shown to draft one review."""

    exchange: Exchange
    examples: list[Review]
    images: Sequence[Image] = ()


_TASK = """Predict how one particular reviewer would review a response. Their earlier reviews, \
if there are any, show what they care about and how strict they are.

<<reviews>>

Now the response to review. The prompt that the assistant got:
<<prompt>>

Its response:
<<response>>

Write the explanation as that reviewer's short comment on this response, and """


class History:
    """One person's reviews on one scale, oldest first."""

    def __init__(self, reviews: Iterable[Review], scale: ReviewScale) -> None:
        self.scale = scale
        self.reviews = [review for review in reviews if review.scale == scale.name]
        # Accepted suggestions would make a judge seem to agree with people by echoing it.
        self.own = [review for review in self.reviews if review.origin != "accepted"]

    @functools.cached_property
    def _index(self) -> tuple[dict[str, float], list[tuple[Review, set[str], float]]]:
        """Each word's weight by rarity, and each recent review with its words and their norm."""
        recent = [(r, _words(r.prompt, r.reply)) for r in self.reviews[-REMEMBERED:]]
        counts = Counter(word for _, words in recent for word in words)
        weights = {word: math.log((len(recent) + 1) / n) ** 2 for word, n in counts.items()}
        sized = [(r, words, math.fsum(weights[w] for w in words) ** 0.5) for r, words in recent]
        return weights, sized

    def nearest(self, exchange: Exchange, case_key: str) -> list[Review]:
        """The examples for an exchange: the reviews that share the most rare words with it.

        A review of the same reply or case is never among them, as it would give the answer away.
        """
        weights, recent = self._index
        words, key = _words(exchange.prompt, exchange.reply), exchange.key
        ranked = [
            (review, math.fsum(weights[word] for word in words & own) / (size or 1))
            for review, own, size in recent
            if review.key != key and review.case_key != case_key
        ]
        # Ties go by a hash, so that the same few reviews are not shown every time.
        best = heapq.nlargest(EXAMPLES, ranked, key=lambda r: (r[1], digest((key, r[0].key))))
        return [review for review, _ in best]

    def undrafted(self, drafts: Mapping[str, Draft]) -> list[Material]:
        """The reviewed replies that a judge must still score, to be calibrated."""
        lacking = {review.key: review for review in self.own if review.key not in drafts}
        wanted = CALIBRATED_ON - len(self.points(drafts))
        latest = list(lacking.values())[::-1][: max(0, wanted)]
        asked = [(Exchange(review.prompt, review.reply), review.case_key) for review in latest]
        return [
            Material(exchange, self.nearest(exchange, case_key)) for exchange, case_key in asked
        ]

    def points(self, drafts: Mapping[str, Draft]) -> list[Point]:
        """The judge's score beside the reviewer's, for each reviewed reply that has a draft."""
        return [
            Point(review.case_key, review.key, draft.score, review.score, draft.examples.values())
            for review in self.own
            if (draft := drafts.get(review.key))
        ]


def _words(prompt: str, reply: str) -> set[str]:
    """The distinct words of an exchange. In scripts without spaces, each character is one."""
    text = f"{shortened(prompt, 5000)} {shortened(reply, 5000)}".casefold()
    return set(re.findall(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W\u3040-\u9fff]+", text))


class DraftJudge:
    """A judge that predicts a reviewer's score and comment, on one scale.

    `choice` holds model settings that override those of `judge_model`.
    """

    def __init__(
        self, scale: ReviewScale, models: JudgeModels, where: str, choice: Mapping[str, Any] = {}
    ) -> None:
        spec: dict[str, Any] = {"prompt": _TASK + "say whether they would pass it."}
        if not scale.binary:
            meaning = f"{scale.min} is the worst, and {scale.max} the best."
            spec = {
                "prompt": _TASK + "give their score.\n<<scoring_scale>>",
                "scale": Scale(min=scale.min, max=scale.max, description=meaning),
            }
        self._scale, self._judge = scale, Judge({**choice, **spec}, models, where)
        [self.model] = self._judge.models
        self.identity = keys.draft_judge_key(self.model.info.identity, _TASK)

    def _shown(self, examples: list[Review]) -> dict[str, str]:
        texts = [
            f"An earlier review. Prompt:\n{fenced(shortened(review.prompt, 900))}\n"
            f"Response:\n{fenced(shortened(review.reply, 1500))}\n"
            + (f"Comment:\n{fenced(shortened(review.comment, 600))}\n" if review.comment else "")
            + f"The reviewer gave it: {self._scale.label(review.score)}"
            for review in reversed(examples)
        ]
        return {"reviews": "\n\n".join(texts) or "There are no earlier reviews."}

    def messages(
        self, exchange: Exchange, examples: list[Review], images: Sequence[Image] = ()
    ) -> list[Message]:
        return self._judge.messages(*exchange.shown, self._shown(examples), images)

    def lowest(self) -> Score:
        """The worst score on its scale."""
        return self._judge.lowest()

    async def draft(
        self,
        client: ModelClient,
        exchange: Exchange,
        examples: list[Review],
        images: Sequence[Image] = (),
    ) -> tuple[Draft | None, Score]:
        """The draft and the judge's score. If the judge failed: None, and a score that says why."""
        score = await self._judge.grade(client, *exchange.shown, self._shown(examples), images)
        if score.status == "error":
            return None, score
        return Draft(
            key=exchange.key,
            score=float(score.value),
            comment=score.reason,
            model=self.model.info.name,
            examples={review.id: review.key for review in examples},
            cost=score.cost,
        ), score
