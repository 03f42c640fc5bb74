"""Models as judges: pass or fail, a score on a scale, or the better of two replies."""

from llmeval.judges.images import Image, images_in, require_vision
from llmeval.judges.models import JudgeModels, self_judging
from llmeval.judges.pairwise import PairJudge
from llmeval.judges.pointwise import Judge, JudgeSpec
from llmeval.judges.scales import CRITERIA, SCALES, Scale

__all__ = [
    "CRITERIA",
    "SCALES",
    "Image",
    "Judge",
    "JudgeModels",
    "JudgeSpec",
    "PairJudge",
    "Scale",
    "images_in",
    "require_vision",
    "self_judging",
]
