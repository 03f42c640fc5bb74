"""Keeps credentials out of everything that is stored or shown."""

import re
from collections.abc import Mapping
from typing import Any

MASK = "[secret]"

_SECRET_NAME = re.compile(
    r"(?i)(^|[._-])(api[_-]?key|access[_-]key|secret([_-]key)?|token|password|authorization"
    r"|credentials?|subscription-key)$"
)
_IN_URL = re.compile(r"(?i)://[^/:@\s]*:([^/@\s]+)@|[?&](?:api[_-]?key|key|token|code)=([^&\s]+)")
# Keys such as "ollama" or "not-needed" are also words, and hiding those would change replies.
_UNLIKE_A_WORD = re.compile(r"(?=.*[A-Za-z])(?=.*\d).{8,}|(?=.*[A-Za-z]).{16,}")

_known: list[str] = []
_distinctive: list[str] = []


def is_secret(name: str) -> bool:
    """Whether a setting, header or environment variable of this name holds a credential."""
    return bool(_SECRET_NAME.search(name))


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
    """A copy of settings without their credentials, each of which is remembered."""
    if isinstance(data, Mapping):
        return {key: masked(value, str(key)) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [masked(item, name) for item in data]
    if not isinstance(data, str) or data.startswith("${"):
        return data
    if is_secret(name):
        remember(data)
        return MASK
    for match in _IN_URL.finditer(data):
        remember(secret := match[1] or match[2])
        data = data.replace(match[0], match[0].replace(secret, MASK))
    return data
