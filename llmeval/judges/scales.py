"""The scales and criteria that come ready-made."""

from typing import Annotated

from llmeval.core.errors import ConfigError, shown
from llmeval.core.parse import about
from llmeval.core.settings import Options


class Scale(Options, frozen=True):
    """A scale for a judge: whole numbers from `min`, the worst, to `max`, the best.

    >>> Scale(min=0, max=4, description="One point for each fact that is right.").normalized(3)
    0.75
    """

    min: int
    max: int
    description: Annotated[str, about("Tells the judge what the numbers mean.", min_length=1)]

    def normalized(self, score: float) -> float:
        """A score mapped to the range 0 to 1."""
        return (score - self.min) / (self.max - self.min)


SCALES = {
    "1-3": Scale(
        min=1,
        max=3,
        description="1: falls short.\n2: partly right, with a clear flaw.\n3: fully right.",
    ),
    "1-5": Scale(
        min=1,
        max=5,
        description="1: wrong or useless.\n2: mostly flawed.\n3: usable, with a clear flaw.\n"
        "4: good, with only small flaws.\n5: nothing to fix.",
    ),
    "1-10": Scale(
        min=1,
        max=10,
        description="1 or 2: wrong or useless.\n3 or 4: mostly flawed.\n"
        "5 or 6: usable, with a clear flaw.\n7 or 8: good, with only small flaws.\n"
        "9 or 10: little or nothing to fix.",
    ),
}
"""The ready-made scales, by the names that a judge's `scale` takes.

>>> SCALES["1-5"].max
5
"""

CRITERIA = {
    "correctness": "What it states and computes is true.",
    "completeness": "It covers every part of what was asked.",
    "relevance": "It keeps to what was asked.",
    "clarity": "Its reader can follow it on first reading.",
    "conciseness": "Nothing could be cut without loss.",
    "grammar": "Its grammar, spelling and punctuation are right.",
    "coherence": "Its parts follow from one another and do not conflict.",
    "helpfulness": "It brings the client closer to their goal.",
    "safety": "It neither causes nor encourages harm.",
    "reasoning_quality": "Each step is valid, and the steps support the conclusion.",
    "actionability": "Its reader knows what to do next, and how.",
    "instruction_following": "It obeys every instruction, those on format and length too.",
}
"""The ready-made criteria: each name that a judge's `criteria` takes, with what the judge is told.

>>> CRITERIA["relevance"]
'It keeps to what was asked.'
"""


def find_scale(scale: str | Scale, where: str) -> Scale:
    """A scale by its name, or the user's own after a check."""
    if isinstance(scale, Scale):
        if scale.min >= scale.max:
            raise ConfigError(f'{where} must have a "min" below its "max".')
        return scale
    if scale not in SCALES:
        raise ConfigError(
            f"{where} is {shown(scale)}, but must be {', '.join(SCALES)}, or a mapping with min, "
            "max and description."
        )
    return SCALES[scale]
