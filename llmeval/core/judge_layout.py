"""Lays out a judge's task so that a provider can cache what all cases share.

Stored verdicts are found by a hash of the task in its plain layout, which `as_plain` restores.
"""

import re

from llmeval.core.jsontext import digest

WORTH_CACHING = 2000  # bytes; no provider caches less

_OPENING = "First comes the standard to judge by, and then the material.\n\n"
_DIVIDER = "\n\nThat was the standard. Now comes the material.\n\n"
_POINTER = "Go by the standard at the top."
_GOES_ON = "\nIt goes on:\n"
_BETWEEN_FENCES = re.compile(rf"\n</(data-\w{{16}})>{_GOES_ON}<(data-\w{{16}})>\n")


def fenced(text: str) -> str:
    """Text between tags named by its own hash, so that it cannot contain the closing one."""
    tag = f"data-{digest(text)[:16]}"
    return f"<{tag}>\n{text}\n</{tag}>"


def fenced_prompt(transcript: str) -> str:
    """A long system message gets tags of its own, which are then the same for every case."""
    system, found, rest = transcript.partition("\n\nuser: ")
    if not (found and system.startswith("system: ") and is_worth_caching(system)):
        return fenced(transcript)
    return fenced(system) + _GOES_ON + fenced(f"user: {rest}")


def standard_first(material: str, standard: str) -> str:
    """In place of `material + standard`. The standard is the rubric, the criteria and the scale."""
    return _OPENING + standard + _DIVIDER + material + _POINTER


def is_worth_caching(text: str) -> bool:
    return len(text.encode(errors="replace")) >= WORTH_CACHING


def as_plain(task: str) -> str:
    """A task as it would be with one pair of tags for the prompt, and with the standard last."""
    return _with_one_fence(_with_standard_last(task))


def _with_standard_last(task: str) -> str:
    before, _, rest = task.partition(_OPENING)
    standard, _, rest = rest.partition(_DIVIDER)
    material, found, after = rest.rpartition(_POINTER)
    return before + material + standard + after if found else task


def _with_one_fence(task: str) -> str:
    if not (between := _BETWEEN_FENCES.search(task)):
        return task
    system = task[: between.start()].partition(f"<{between[1]}>\n")[2]
    rest = task[between.end() :].partition(f"\n</{between[2]}>")[0]
    transcript = f"{system}\n\n{rest}"
    return task.replace(fenced_prompt(transcript), fenced(transcript))
