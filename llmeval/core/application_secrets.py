"""Takes the secrets out of the definitions under the setting `applications`.

What is stored loses every header and query value. A definition's hash loses only credentials,
since an edit to `?version=2` must be noticed.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote

from llmeval.core import secrets
from llmeval.core.sensitivity import CREDENTIAL_NAME, Sensitivity, sensitivity

_OPTION = re.compile(r"(--?[\w-]+=|\w+=|[\w-]+: *(?!//))(.+)", re.DOTALL)  # or a header, for curl
_PARAMETER = re.compile(r"(?<=[?&])([^=&]*=)([^&]*)")
_URL = re.compile(r"(\w+://)(?:[^/?]*@)?([^/?]*)(.*)", re.DOTALL)

Hide = Callable[[str, str], str]
"""Takes a text, and the name that it stands under."""


def masked_applications(applications: Any) -> Any:
    """A copy of the setting, valid or not, without its secrets, each of which is remembered."""
    if not isinstance(applications, Mapping):
        return applications
    return {name: _masked_definition(definition) for name, definition in applications.items()}


def _masked_definition(definition: Any) -> Any:
    if not isinstance(definition, Mapping):
        return secrets.masked(definition)
    copy = _hidden_in_request(definition, _masked)
    if "url" in copy:
        copy["url"] = secrets.masked(copy["url"], "api_base")
    if "headers" in copy:
        copy["headers"] = secrets.masked(copy["headers"], "headers")
    return copy


def _masked(text: str, name: str) -> str:
    return str(secrets.masked(text, name if CREDENTIAL_NAME.search(name) else "text"))


def without_credentials(definition: Mapping[str, Any]) -> dict[str, Any]:
    """A valid definition without its credentials, or the secrets that came from the environment."""
    copy = _hidden_in_request(definition, _without_credential)
    if "url" in copy:
        copy["url"] = _without_credential(copy["url"], "url")
    if "headers" in copy:
        copy["headers"] = {k: _parameter(value, k) for k, value in copy["headers"].items()}
    return copy


def _without_credential(text: str, name: str) -> str:
    if CREDENTIAL_NAME.search(name) and "<<" not in text:
        return secrets.MASK
    host = ""
    if url := _URL.fullmatch(text):
        host = url[1] + url[2]
        text = _PARAMETER.sub(lambda p: p[1] + _parameter(unquote(p[2]), p[1][:-1]), url[3])
    return host + secrets.redact(secrets.without_interpolated(text))


def _parameter(value: str, name: str) -> str:
    """A header or a query value is a credential by its name, or by looking like one."""
    if "<<" not in value and sensitivity(value, name) >= Sensitivity.PASSWORD:
        return secrets.MASK
    return _without_credential(value, name)


def _hidden_in_request(definition: Mapping[str, Any], hide: Hide) -> dict[str, Any]:
    """A copy of a definition, with `hide` applied to each text of its body and its command."""
    copy = dict(definition)
    if "body" in copy:
        copy["body"] = _hidden_in_data(copy["body"], "body", hide)
    if isinstance(words := copy.get("command"), list | tuple):
        pairs = zip(["", *words], words, strict=False)
        copy["command"] = [_hidden_in_word(word, str(before), hide) for before, word in pairs]
    elif isinstance(words, str):
        copy["command"] = hide(words, "command")
    return copy


def _hidden_in_data(data: Any, name: str, hide: Hide) -> Any:
    if isinstance(data, Mapping):
        return {key: _hidden_in_data(item, str(key), hide) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return [_hidden_in_data(item, name, hide) for item in data]
    return hide(data, name) if isinstance(data, str) else data


def _hidden_in_word(word: Any, before: str, hide: Hide) -> Any:
    """An argument is named by its option: `--token=VALUE`, or `--token VALUE`."""
    if not isinstance(word, str):
        return word
    is_value = before.startswith("-") and "=" not in before and not word.startswith("-")
    whole = hide(word, before if is_value else "command")
    if whole == word and (option := _OPTION.fullmatch(word)):
        return option[1] + hide(option[2], option[1].rstrip("=: "))
    return whole
