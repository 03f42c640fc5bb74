"""Builds an HTTP request from an endpoint's definition, so that a case's values stay data."""

import re
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from llmeval.core import secrets
from llmeval.core.errors import ConfigError, shown
from llmeval.core.jsontext import as_text, dumps
from llmeval.core.parse import inside
from llmeval.core.placeholders import Template
from llmeval.core.settings import ApplicationSettings
from llmeval.core.yamltext import as_values
from llmeval.models.applications.template import RequestTemplate, UnsendableError, Values

_URL = re.compile(r"(https?://[^/?#]*)([^?#]*)(\?[^#]*)?(#.*)?", re.IGNORECASE | re.DOTALL)
_URL_SYNTAX = "%/?:@!$&'()*+,;=[]"
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_NOT_IN_HEADERS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
_FIXED_HEADERS = ("host", "content-type", "content-length", "transfer-encoding")
_JSON, _FORM, _TEXT = "application/json", "application/x-www-form-urlencoded", "text/plain"


class HttpRequest(NamedTuple):
    """One request. `target` is its path and query, already encoded."""

    method: str
    target: str
    headers: dict[str, str]
    body: bytes | None

    def __str__(self) -> str:
        return f"{self.method} {self.target} {(self.body or b'').decode()}".rstrip()


class EndpointTemplate(RequestTemplate):
    """Raises ConfigError for a definition that could not be sent, or not safely."""

    def __init__(self, definition: ApplicationSettings, where: str) -> None:
        self._method = (definition.method or "POST").upper()
        if not self._method.isalpha() or not self._method.isascii():
            raise ConfigError(f"{inside(where, 'method')} must be a word such as GET or POST.")
        self._url_where = inside(where, "url")
        self.origin, path, query = _split_url(str(definition.url).strip(), self._url_where)
        """The scheme, the credentials and the host, none of which a case can change."""
        self._segments = [Template(part, self._url_where) for part in path.split("/")]
        self._query = Template(query, self._url_where)
        self._headers = {
            name: _header(name, value, inside(inside(where, "headers"), name))
            for name, value in definition.headers.items()
        }
        lowered = {name.lower(): header for name, header in self._headers.items()}
        if "@" in self.origin and "authorization" in lowered:
            raise ConfigError(f'{where} has credentials in "url" and in a header. Remove one.')
        self.has_case_headers = any(t.names - {"session"} for t in self._headers.values())
        """Whether a refused token may be one case's own."""
        in_url = [*self._segments, self._query]
        asks_in_url = any(template.names - {"session"} for template in in_url)
        sends_all = definition.body is None and self._method != "GET" and not asks_in_url
        self._in_body: list[Template] = []
        self._body = self._compiled(as_values(definition.body), inside(where, "body"))
        self._own_type = lowered.get("content-type")
        self._type = _JSON
        if self._own_type and definition.body is not None:
            self._type = _body_type(self._own_type)
        self._check_body(inside(where, "body"))
        texts = [*in_url, *self._headers.values()]
        super().__init__(where, texts, self._in_body, sends_all=sends_all)

    def _compiled(self, body: Any, where: str) -> Any:
        """The body, with a `Template` for each text."""
        if isinstance(body, dict):
            if any(Template(str(key), where).names for key in body):
                raise ConfigError(f"{where} has a placeholder in a key. Only values are filled.")
            return {k: self._compiled(item, inside(where, str(k))) for k, item in body.items()}
        if isinstance(body, list | tuple):
            return [self._compiled(item, inside(where, n)) for n, item in enumerate(body)]
        if isinstance(body, str):
            self._in_body.append(Template(body, where))
            return self._in_body[-1]
        return body

    def _check_body(self, where: str) -> None:
        if self._type == _FORM and not isinstance(self._body, dict):
            raise ConfigError(f"{where} must be a mapping of the form's fields.")
        is_text = isinstance(self._body, Template) and not self._body.is_one_placeholder
        if self._type == _JSON and is_text:
            raise ConfigError(
                f'{where} is text. Write JSON as a mapping, as in "body: {{question: '
                f'<<question>>}}", or add the header "Content-Type: {_TEXT}".'
            )

    def _fill(self, values: Values, everything: Values) -> HttpRequest:
        path = "/".join(self._segment(template, values) for template in self._segments)
        target = (path or "/") + self._query.fill(values, _escaped)
        headers = {name: _header_value(name, t, values) for name, t in self._headers.items()}
        body = None
        if self.sends_all or self._body is not None:
            body = self._encoded(everything if self.sends_all else _filled(self._body, values))
            if not self._own_type:
                headers["Content-Type"] = _JSON
        return HttpRequest(self._method, quote(target, _URL_SYNTAX), headers, body)

    def _segment(self, template: Template, values: Values) -> str:
        segment = template.fill(values, _escaped)
        if template.names and segment in ("", ".", ".."):
            raise UnsendableError(
                f"{shown(segment)} for {template.text} would change the path of "
                f"{self._url_where}. Send that value in the query or the body."
            )
        return segment

    def _encoded(self, body: Any) -> bytes:
        if self._type == _FORM:
            fields = {name: as_text(value) for name, value in body.items()}
            return urlencode(fields, errors="replace").encode()
        return (as_text(body) if self._type == _TEXT else dumps(body)).encode(errors="replace")


def _split_url(url: str, where: str) -> tuple[str, str, str]:
    """A URL's origin, its path, and its query with the question mark."""
    match = _URL.fullmatch(url)
    if Template(match[1] if match else url.partition("/")[0], where).names:
        raise ConfigError(
            f"{where} has a placeholder in its host. A case can only fill the path and the query. "
            "To test several hosts, define an application for each."
        )
    try:
        origin = urlsplit(match[1] if match else "")
        if match and origin.hostname and origin.port != 0:
            origin.hostname.encode("idna")
            return match[1], match[2], match[3] or ""
    except ValueError:
        pass
    raise ConfigError(
        f"{where} is {shown(secrets.masked_url(url))}, but must be a URL such as "
        '"http://localhost:8000/chat".'
    )


def _escaped(value: str) -> str:
    return quote(value, safe="", errors="replace")


def _header(name: str, value: str, where: str) -> Template:
    template = Template(value.strip(), where)
    if not _HEADER_NAME.fullmatch(name) or _NOT_IN_HEADERS.search(template.text):
        raise ConfigError(f"{where} is no HTTP header. It takes a plain name and one line of text.")
    if template.names and name.lower() in _FIXED_HEADERS:
        raise ConfigError(f"{where} decides how a request is routed or read. Give it fixed text.")
    return template


def _header_value(name: str, template: Template, values: Values) -> str:
    def checked(value: str) -> str:
        if _NOT_IN_HEADERS.search(value):
            problem = "a line break or another control character"
        elif name.lower() == "cookie" and ";" in value and not template.is_one_placeholder:
            problem = 'a ";", which would start another cookie'
        else:
            return value
        raise UnsendableError(f"a value for {template.where} has {problem}. Send it in the body.")

    return template.fill(values, checked)


def _body_type(header: Template) -> str:
    media_type = header.text.partition(";")[0].strip().lower()
    if media_type.endswith("json"):
        return _JSON
    if media_type not in (_FORM, _TEXT):
        raise ConfigError(
            f"{header.where} must be {_JSON}, {_FORM} or {_TEXT}. For another format, send the "
            'request from Python, with "model: python/app.py:answer".'
        )
    return media_type


def _filled(body: Any, values: Values) -> Any:
    """A placeholder that stands alone, and names no format, keeps its value's type."""
    if isinstance(body, dict):
        return {key: _filled(item, values) for key, item in body.items()}
    if isinstance(body, list):
        return [_filled(item, values) for item in body]
    if not isinstance(body, Template):
        return body
    if body.is_one_placeholder and ":" not in body.text:
        return values[body.slots[0][0]]
    return body.fill(values)
