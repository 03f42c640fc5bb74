"""Keeps credentials out of everything that is stored or shown."""

import re
from collections.abc import Mapping
from typing import Any

MASK = "[secret]"

_SECRET_NAME = re.compile(
    r"(?i)((^|[._-])((api|access|secret|private)[_-]?key|secret|token|password|authorization|cookie"
    r"|credentials?)|-key|-auth)$"
)
_IN_URL = re.compile(
    r"(?i)://(?:[^/:@\s]*:)?([^/@\s]+)@|[?&](?:api[_-]?key|key|token|code)=([^&\s]+)"
)
_OWN = ("api_key", "api_base", "extra")  # the settings that can hold a credential
_DEFINITIONS = ("tools", "functions", "response_format")  # text for the model, even in "extra"
_NESTED = ("judge_model", "judge", "models", "model", "not")  # and what can hold those
# Keys such as "ollama" or "not-needed" are also words, and hiding those would change replies.
_UNLIKE_A_WORD = re.compile(r"(?=.*[A-Za-z])(?=.*\d).{8,}|(?=.*[A-Za-z]).{16,}")

_known: list[str] = []
_distinctive: list[str] = []


def remember(secret: str) -> None:
    """From now on, `redact` hides this value."""
    secret = secret.strip().removeprefix("Bearer ")
    if len(secret) >= 7 and secret not in _known:
        _known[:] = sorted([*_known, secret], key=len, reverse=True)
        _distinctive[:] = filter(_UNLIKE_A_WORD.fullmatch, _known)


def redact(text: str, *, message: bool = False) -> str:
    """Data without remembered secrets. A `message` also loses those that look like words."""
    for secret in _known if message else _distinctive:
        text = text.replace(secret, MASK)
    return text


def masked(data: Any, name: str = "") -> Any:
    """A copy of a setting without its credentials, each of which is remembered."""
    if name in _DEFINITIONS:
        return data
    if isinstance(data, Mapping):
        inherited = _SECRET_NAME.search(name)
        return {key: masked(value, name if inherited else str(key)) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [masked(item, name) for item in data]
    if not isinstance(data, str) or data.startswith("${") or data == MASK:
        return data
    if _SECRET_NAME.search(name):
        remember(data)
        return MASK
    for match in _IN_URL.finditer(data):
        remember(secret := match[1] or match[2])
        data = data.replace(match[0], match[0].replace(secret, MASK))
    return data


def masked_settings(data: Any) -> Any:
    """Likewise for all of a project's settings, or for metrics, which may hold a judge's.

    Only where a credential can stand: a schema or a check may well be about a "password".
    """
    if isinstance(data, list | tuple):
        return [masked_settings(item) for item in data]
    if not isinstance(data, Mapping):
        return data
    return {
        key: masked(value, key)
        if key in _OWN
        else masked_settings(value)
        if key in _NESTED
        else value
        for key, value in data.items()
    }


def masked_override(key: str, value: str) -> str:
    """Likewise for the value of one override, as it is written."""
    if key.lstrip("+~").removeprefix("prompts.").partition(".")[0] in (*_OWN, *_NESTED):
        value = masked(value, key) if value != "null" else value
    return redact(value, message=True)
