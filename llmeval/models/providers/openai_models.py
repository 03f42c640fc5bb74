"""What OpenAI's own models take, and which of its two APIs a request needs."""

import re
from typing import Any

from llmeval.models import catalog
from llmeval.models.providers.direct import unsupported, unsupported_effort
from llmeval.models.requests import Parameters

RESPONSES_PREFIX = "responses/"
"""Before a model's name, this asks for the Responses API."""

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_RARE_EFFORTS = ("none", "xhigh")  # a model has these only if the table says so
_RESPONSES_ONLY = re.compile(r"gpt-.*(cyber|-law|rosalind|daybreak)")  # chat, says the table
_GPT_VERSION = re.compile(r"(?:ft:)?gpt-(\d)(?:\.(\d+))?(?!\d)")


def _version(model: str) -> tuple[int, int]:
    match = _GPT_VERSION.match(model)
    return (int(match[1]), int(match[2] or 0)) if match else (0, 0)


def needs_responses(model: str, parameters: Parameters, *, at_openai: bool) -> bool:
    """Whether Chat Completions would refuse the request.

    A gateway may have only that API, and translate for itself. So where OpenAI is not the host, it
    gets the benefit of the doubt.
    """
    known = catalog.entry("openai", model)
    endpoints = known.get("supported_endpoints")
    if model.startswith(RESPONSES_PREFIX) or known.get("mode") == "responses":
        return True
    if endpoints == ["/v1/responses"] or (at_openai and _RESPONSES_ONLY.match(model)):
        return True
    effort = parameters.sampling.get("reasoning_effort")
    if effort == "max" and at_openai:
        return True
    if not parameters.tools or effort == "none":
        return False
    if effort:
        return _version(model) >= (5, 4)
    reasons_unasked = known.get("default_reasoning_effort") != "none"
    return at_openai and _version(model) >= (5, 6) and reasons_unasked


def refusal(model: str, parameters: Parameters) -> str | None:
    """Why a model cannot take these parameters on either API. An unknown one may take any."""
    model = model.removeprefix(RESPONSES_PREFIX)
    known, sampling = catalog.entry("openai", model), parameters.sampling
    if "max_output_tokens" not in known:  # the table has at most its price
        return None
    if parameters.tools and not known.get("supports_function_calling"):
        return 'it has no "tools"'
    if problem := unsupported_effort(parameters, _efforts(known)):
        return problem
    if not known.get("supports_reasoning"):
        return None
    lacks = ["presence_penalty", "frequency_penalty"] + (["stop"] if "gpt-" in model else [])
    if problem := unsupported(parameters, lacks):
        return problem
    if sampling.get("reasoning_effort", known.get("default_reasoning_effort")) == "none":
        return None
    chosen = ["top_p"] + (["temperature"] if sampling.get("temperature", 1) != 1 else [])
    problem = unsupported(parameters, chosen)
    if problem and "none" in _efforts(known):
        return f'{problem} unless "reasoning_effort" is none'
    return problem


def _efforts(known: dict[str, Any]) -> list[str]:
    if not known.get("supports_reasoning"):
        return []
    return known.get("reasoning_effort_levels") or [
        effort
        for effort in _EFFORTS
        if known.get(f"supports_{effort}_reasoning_effort", effort not in _RARE_EFFORTS)
    ]
