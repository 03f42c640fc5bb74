"""Sorts what can go wrong with a call, on either transport, by what can be done about it."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any

from llmeval.core.errors import Fault, ModelError
from llmeval.core.jsontext import as_text
from llmeval.core.secrets import redact

NO_KEY = "none"
"""Sent where there is no key, since some clients and servers insist on one."""

MALFORMED = (AttributeError, KeyError, TypeError, ValueError, OverflowError)
"""What a decoder meets in a body that is not of its format."""

# Each looks at an error's code or at the start of its message, since the rest may quote the prompt.
_SPENT = re.compile(
    r'"insufficient_quota"|"billing_hard_limit|"enforced_spend_limit_reached"|"quotaId":\s*"[^"]*PerDay'
    r'|"message":\s*"(Your credit balance|You have reached your specified)'
)
_BAD_KEY = re.compile(r'"API_KEY_INVALID"|"invalid_api_key"|"message":\s*"API key (not|expired)')
_BAD_MODEL = re.compile(
    r'(?i)"model_not_found"|"message":\s*"((invalid|unknown) model|the provided model)'
)
_TOO_LONG = re.compile(
    r'(?i)"(context_length_exceeded|exceed_context_size_error|context_window_exceeded)"'
    r'|"(message|error|raw)":\s*"[^"]{0,80}(maximum context length|context (window|size)'
    r"|prompt is too long|input token count)"
)
_NO_ACCESS = re.compile(
    r'(?i)"(PERMISSION_DENIED|permission_error|unsupported_country\w*|model_not_found)"'
    r'|"message":\s*"[^"]*(api[ _]key|access to (the )?model|security token|not authori[sz]ed)'
)
_NEEDS_RESPONSES = re.compile(r"(?i)(use|supported in) (the )?/?v1/responses")
_EVENT_STREAM = re.compile(r'(^|\\n|[\s\'"])data: ?(\{|\[DONE\])')
_THIS_REQUEST = re.compile(r"(?i)request too large|flagged|moderation")
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')
_MASKED_KEY = re.compile(r"\S*\*{4,}\S*")  # providers echo a rejected key with its ends in clear
_NO_KEY_ADVICE = (
    ' Set "api_key" for this endpoint, as in "api_key: ${oc.env:MY_KEY}". A key in the environment'
    " goes only to its own provider."
)


def from_status(status: int, body: str, headers: Mapping[str, str], key: str = "") -> ModelError:
    """The error that an HTTP reply other than 200 stands for. `key` is the one that was sent."""
    fault: Fault = "fatal"
    advice = ""
    if status == 402 or (status < 500 and _SPENT.search(body)):
        advice = " The account's quota or credit is spent."
    elif status in (403, 429) and _THIS_REQUEST.search(body):
        fault = "request"
    elif status == 403 and not _NO_ACCESS.search(body):  # such as a firewall, for one prompt
        fault = "denied"
    elif status in (401, 403) or (status == 400 and _BAD_KEY.search(body)):
        advice = _NO_KEY_ADVICE if key == NO_KEY else " Check the API key."
    elif status in (404, 405) or status < 400 or (status == 400 and _BAD_MODEL.search(body)):
        advice = ' Check "model" and "api_base".'
    elif status != 429 and _TOO_LONG.search(body):
        fault, body = "request", body.replace(", try increasing it", "")
        advice = " Shorten the prompt."
    elif status == 429:
        fault = "limited"
    else:
        fault = "transient" if status in (408, 409) or status >= 500 else "request"
    if headers.get("x-should-retry") == "false" and fault in ("limited", "transient"):
        fault = "fatal" if fault == "limited" else "request"
    if status in (400, 404) and _NEEDS_RESPONSES.search(body):
        advice = ' For that API, write the model as "openai/responses/NAME".'
    message = f"HTTP {status}: {detail(body)}.{advice}"
    # A gateway can fail after the model has done its work. Only 529 says that none was begun.
    billable = status == 408 or (status >= 500 and status != 529)
    error = ModelError(message, fault, retry_after(headers, body), billable=billable)
    error.status = status
    return error


def no_completion(body: Any) -> ModelError:
    """The error for an HTTP 200 that holds an error, a web page or no choices."""
    text = as_text(body)
    if isinstance(body, str) and _EVENT_STREAM.search(text):
        return ModelError(
            "the server streams its replies, though it was not asked to. Turn streaming off on "
            'the server, or point "api_base" at an endpoint that answers with one JSON object.',
            "fatal",
            billable=True,
        )
    if status := _status_within(body, text):
        return from_status(status, text, {})
    fault: Fault = "fatal" if "insufficient_quota" in text else "transient"
    return ModelError(
        f"the server's reply holds no completion: {detail(text)}.", fault, billable=True
    )


def _status_within(body: Any, text: str) -> int | None:
    """The status that an error should have had, from a server that answers 200 regardless."""
    error = body.get("error") if isinstance(body, dict) else None
    if isinstance(error, dict):
        code = str(error.get("code"))
        if re.fullmatch(r"[45]\d\d", code):
            return int(code)
        if error.get("type") == "invalid_request_error" or code == "invalid_prompt":
            return 400
    if _SPENT.search(text):
        return 402
    return 400 if _TOO_LONG.search(text) else None


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """An exception and those that led to it."""
    for _ in range(20):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def from_network(error: BaseException, setting: str = "api_base") -> ModelError | None:
    """The error that a failed connection stands for, if one is behind this exception."""
    import aiohttp

    for cause in causes(error):
        if isinstance(cause, aiohttp.ClientSSLError):
            problem = getattr(cause, "certificate_error", None) or cause.os_error
            advice = "SSL_CERT_FILE names the certificates to trust."
            return ModelError(f"no secure connection to {cause.host}: {problem}. {advice}", "fatal")
        if isinstance(cause, aiohttp.ClientConnectorError):
            message = (
                f'cannot connect to {cause.host}:{cause.port}. Check "{setting}" and the server.'
            )
            return ModelError(message, "unreachable")
        if isinstance(cause, aiohttp.ConnectionTimeoutError | aiohttp.ClientHttpProxyError):
            return ModelError("the server or its proxy accepts no connection.", "unreachable")
        if isinstance(cause, aiohttp.ClientError | ConnectionError):
            return ModelError(
                "the connection was dropped before the reply was whole.", "transient", billable=True
            )
    return None


def detail(body: str) -> str:
    """The message inside an error body, on one line."""
    try:
        found = json.loads(body)
        found = found[0] if isinstance(found, list) else found
        upstream = _upstream_error(found)
        for key in ("error", "message", "detail"):
            found = found.get(key, found) if isinstance(found, dict) else found
        body = "no choices" if isinstance(found, dict) and "choices" in found else as_text(found)
        body += f": {detail(as_text(upstream))}" if upstream else ""
    except (ValueError, IndexError, RecursionError):
        body = re.sub(r"<[^<>]*>", " ", body[:10_000])
    text = " ".join(redact(body, message=True).split())[:400]
    return _MASKED_KEY.sub("[secret]", text).rstrip(".") or "no details"


def _upstream_error(body: Any) -> Any:
    """What the provider behind OpenRouter said."""
    for key in ("error", "metadata", "raw"):
        body = body.get(key) if isinstance(body, dict) else None
    return body


def retry_after(headers: Mapping[str, str], body: str) -> float | None:
    from email.utils import mktime_tz, parsedate_tz

    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        value = headers.get(name, "").strip()
        if re.fullmatch(r"\d+(\.\d+)?", value):
            return float(value) * unit
        if date := parsedate_tz(value):
            return max(0, mktime_tz(date) - time.time())
    match = _RETRY_DELAY.search(body)
    return float(match[1]) if match else None
