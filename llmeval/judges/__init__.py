"""Models as judges: pass or fail, a score on a scale, or the better of two replies."""

from llmeval.judges.models import JudgeModels, self_judging
from llmeval.judges.pairwise import PairJudge
from llmeval.judges.pointwise import Judge, JudgeSpec
from llmeval.judges.scales import CRITERIA, SCALES, Scale

__all__ = [
    "CRITERIA",
    "SCALES",
    "Judge",
    "JudgeModels",
    "JudgeSpec",
    "PairJudge",
    "Scale",
    "self_judging",
]
