"""Loads and calls the user's own Python, so that it can neither crash nor stall a run."""

from llmeval.usercode.calling import SEPARATE_LOOP, Hung, call
from llmeval.usercode.copying import copied
from llmeval.usercode.function import FileChange, UserFunction
from llmeval.usercode.hashing import changed_reads, current_hash
from llmeval.usercode.importing import end_run, start_run
from llmeval.usercode.keywords import KeywordFunction
from llmeval.usercode.loading import Snippet, explain, fingerprint, load
from llmeval.usercode.watchdog import ADVICE

__all__ = [
    "ADVICE",
    "SEPARATE_LOOP",
    "FileChange",
    "Hung",
    "KeywordFunction",
    "Snippet",
    "UserFunction",
    "call",
    "changed_reads",
    "copied",
    "current_hash",
    "end_run",
    "explain",
    "fingerprint",
    "load",
    "start_run",
]
