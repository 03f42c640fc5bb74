"""Keeps credentials out of everything that is stored or shown.

A secret is known by where it came from: the environment, `.env`, a header, or a URL's credentials
or query. The `masked...` functions take secrets out of settings, and remember them. `redact` hides
remembered ones wherever else they turn up.
"""

import base64
import json
import os
import re
import threading
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from llmeval.core.sensitivity import CREDENTIAL_NAME, Sensitivity, random_parts, sensitivity

MASK = "[secret]"

_OWN = ("api_key", "api_base", "extra")  # the settings that can hold a credential
_DEFINITIONS = ("tools", "functions", "response_format")  # text for the model, even in "extra"
# And what can hold those.
_NESTED = ("judge_model", "judge", "semantic_similarity", "models", "model", "not", "user")
HOLDERS = (*_OWN, *_NESTED, "applications")
"""The settings under which a credential can stand."""
_HEADERS = re.compile(r"(?i)(^|[\s._-])headers$|(extra|default)_query$")
_REFERENCE = re.compile(r"((Bearer|Basic) )?(\$\{[^,}]*\}|<<[^<>]*>>)")  # says where a value is
_SCHEME = re.compile(r"(?i)^(bearer|basic|token) +")
_URL = re.compile(r"\b\w+://\S+")
_ASSIGNMENT = re.compile(r"(\w+)=([^;\s]+)")  # as in a connection string or a cookie
_JSON_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')
# What may stand around a value. An escape such as \n or %3D before it ends in a letter or digit.
_AFTER_ESCAPE = r"(?<=\\[nrt])|(?<=%[0-9A-F]{2})"
_WHOLE = rf"(?:(?<![^\W_])|{_AFTER_ESCAPE})(?:{{0}})(?![^\W_])"
_ALONE = rf"(?:(?<![\w/\\.-])|{_AFTER_ESCAPE})(?:{{0}})(?![\w/]|[.-]\w)|(?<=/)(?:{{0}})(?=@)"


class _Known:
    """The secrets of this process, in each spelling that they may be quoted in."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.seen: set[tuple[str, str]] = set()
        self.tokens: tuple[str, ...] = ()  # longest first
        self.interpolated: tuple[str, ...] = ()
        self.in_settings: set[str] = set()
        self._words = {Sensitivity.PASSWORD: set[str](), Sensitivity.PRIVATE: set[str]()}
        self._pattern: re.Pattern[str] | None = None

    def add(self, value: str, level: Sensitivity) -> None:
        if level == Sensitivity.TOKEN:
            self.tokens = _longest_first({*self.tokens, *_spellings(value)})
        elif level:
            self._words[level] |= _spellings(value)
            self._pattern = None

    def words(self) -> re.Pattern[str]:
        """Finds the secrets that could also be ordinary words."""
        with self.lock:
            if self._pattern is None:
                passwords, private = (
                    "|".join(map(re.escape, _longest_first(words))) or "(?!)"
                    for words in self._words.values()
                )
                around = _WHOLE.replace("{0}", passwords), _ALONE.replace("{0}", private)
                self._pattern = re.compile(rf"{re.escape(MASK)}|{'|'.join(around)}")
            return self._pattern


_known = _Known()


def _longest_first(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(values, key=len, reverse=True))


def _spellings(value: str) -> set[str]:
    """A value as it is and as JSON, `repr` or a URL writes it, each also inside JSON."""
    data = value.encode(errors="replace")
    in_json = json.dumps(value)[1:-1]
    once = {value, in_json, in_json.replace("/", r"\/"), repr(value)[1:-1], repr(data)[2:-1]}
    once |= {repr(value + '"')[1:-2], quote(data), quote(data, safe=""), quote_plus(data)}
    return once | {json.dumps(text, ensure_ascii=False)[1:-1] for text in once}


def remember(value: str, name: str = "api_key") -> None:
    """From now on, `redact` hides the value of this variable, header or parameter."""
    with _known.lock:
        if (name, value) in _known.seen or MASK in value:
            return
        _known.seen.add((name, value))
        value = _SCHEME.sub("", value.strip())
        level = sensitivity(value, name)
        _known.add(value, level)
        if level == Sensitivity.TOKEN:  # a message may quote one line or field of it
            for part in random_parts(value):
                if len(part) >= 20:
                    _known.add(part, level)
        for url in _URL.findall(value):
            masked_url(url)
        for key, part in _ASSIGNMENT.findall(value):
            if CREDENTIAL_NAME.search(f"_{key}") or name.lower() == "cookie":
                remember(part, f"_{key}")


def remember_environment() -> None:
    """Remember every variable that the environment now has."""
    for name, value in os.environ.copy().items():
        remember(value, name)


def remember_interpolated(name: str) -> None:
    """Note a variable that a setting reads, so that `masked` takes its value out again."""
    value = os.environ.get(name, "").strip()
    if sensitivity(value, name):
        with _known.lock:  # an error may quote it inside the path that it went into
            _known.add(value, Sensitivity.PASSWORD)
        _known.interpolated = _longest_first({*_known.interpolated, value})


def redact(text: str, *, message: bool = False) -> str:
    """Text without the secrets that cannot be ordinary words. JSON stays valid.

    A `message` is error text that others wrote, such as an exception's. It loses every secret.
    """
    if message:
        remember_environment()  # the user's code may have added to it
        return _known.words().sub(MASK, _without_tokens(text))
    for token in _known.tokens:
        if token in text:
            if _is_json(text):
                return _JSON_STRING.sub(_redacted_string, text)
            return _without_tokens(text)
    return text


def _without_tokens(text: str) -> str:
    for token in _known.tokens:
        text = text.replace(token, MASK)
    return text


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list | str)
    except (ValueError, RecursionError):
        return False


def _redacted_string(literal: re.Match[str]) -> str:
    """Decoded first, since a match in the encoded text could start or end inside an escape."""
    text = json.loads(literal[0])
    hidden = _without_tokens(text)
    return literal[0] if hidden == text else json.dumps(hidden, ensure_ascii=literal[0].isascii())


def _hidden(value: str, name: str) -> str:
    """The mask for a value that stands where a credential can."""
    if not value or _REFERENCE.fullmatch(value):
        return value
    remember(value, name)
    _known.in_settings.add(_SCHEME.sub("", value))
    return MASK


def masked_headers(headers: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of HTTP headers with every value masked, and remembered."""
    return {
        name: None if value is None else _hidden(str(value), str(name))
        for name, value in headers.items()
    }


def masked_url(url: str) -> str:
    """A URL with its credentials and every query value masked, and remembered.

    >>> masked_url("https://me:p@ss@example.com/v1?sig=abc")
    'https://[secret]@example.com/v1?sig=[secret]'
    """
    scheme = match[0] if (match := re.match(r"\s*[\w+]+://", url)) else ""
    credentials, rest = _split_credentials(url[len(scheme) :])
    if credentials:
        user, _, password = credentials.partition(":")
        if not (_REFERENCE.fullmatch(credentials) or _REFERENCE.fullmatch(password)):
            remember(unquote(user), "user" if password else "token")
            _hidden_in_url(password or user, "password")
            _remember_basic_authorization(f"{unquote(user)}:{unquote(password)}")
            credentials = MASK
        credentials += "@"
    place, mark, query = rest.partition("?")
    pairs = []
    for pair in query.split("&"):
        key, equals, value = pair.partition("=") if "=" in pair else ("", "", pair)
        pairs.append(key + equals + _hidden_in_url(value, key))
    return scheme + credentials + place + mark + "&".join(pairs)


def _remember_basic_authorization(credentials: str) -> None:
    """A URL's credentials are sent in base 64, which is how a server would quote them."""
    for encoding in "latin-1", "utf-8":  # HTTP libraries differ
        encoded = base64.b64encode(credentials.encode(encoding, errors="replace"))
        remember(encoded.decode(), "authorization")


def _hidden_in_url(value: str, name: str) -> str:
    _hidden(unquote(value), name)
    return _hidden(value, name)


def _split_credentials(rest: str) -> tuple[str, str]:
    """What follows a URL's scheme, split at the "@" that ends its credentials, if it has any.

    People do not encode their passwords, so one may hold "@", "/", "?" or "#".
    """
    if re.match(r"([^:@/?]*|\[[\w:.]*\])(:\d+)?([/?]|$)", rest):
        return "", rest
    match = re.match(r"(.[^@]*(?:@[^@?]*)*)(?<!/)@(.*)", rest, re.DOTALL)
    return (match[1], match[2]) if match else ("", rest)


def masked(data: Any, name: str = "") -> Any:
    """A copy of a setting without its credentials, each of which is remembered.

    Text with no `name` is taken for a URL.
    """
    if name in _DEFINITIONS:
        return data
    is_credential = CREDENTIAL_NAME.search(name) or _HEADERS.search(name)
    if isinstance(data, Mapping):
        if _HEADERS.search(name):
            return masked_headers(data)
        return {
            key: masked(item, name if is_credential else str(key)) for key, item in data.items()
        }
    if isinstance(data, list | tuple):
        return [masked(item, name) for item in data]
    if not isinstance(data, str) or data == MASK:
        return data
    if is_credential:
        return _hidden(data, name)
    if not name:
        return masked_url(data)
    if name.endswith("api_base"):
        host, path = re.split(r"(?<![:/])(?=/)|$", masked_url(data), maxsplit=1)
        hidden = host + without_interpolated(path)
    else:
        hidden = without_interpolated(_URL.sub(lambda url: masked_url(url[0]), data))
    return data if hidden == data else hidden


def without_interpolated(text: str) -> str:
    """Text without the secrets that `${oc.env:...}` has put into settings."""
    for value in _known.interpolated:
        text = text.replace(value, MASK)
    return text


def masked_settings(data: Any) -> Any:
    """Likewise for all of a project's settings, or for metrics, which may hold a judge's.

    Only where a credential can stand: a schema or a check may well be about a "password".
    """
    if isinstance(data, list | tuple):
        return [masked_settings(item) for item in data]
    if not isinstance(data, Mapping):
        return data
    copy = dict(data)
    for key, value in data.items():
        if key in _OWN:
            copy[key] = masked(value, key)
        elif key == "applications":
            from llmeval.core.application_secrets import masked_applications

            copy[key] = masked_applications(value)
        elif key in (*_NESTED, "prompts", "params", "tests", "metrics"):
            copy[key] = masked_settings(value)
    return copy


def stood_in_settings(value: str) -> bool:
    """Whether one of the `masked...` functions has taken this very value out of a setting."""
    return value in _known.in_settings
