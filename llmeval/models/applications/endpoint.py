"""Sends a request to an application's HTTP endpoint, and sorts what comes back."""

import re

import aiohttp
from yarl import URL

from llmeval.core import secrets
from llmeval.core.errors import Fault, ModelError, shown
from llmeval.models import errors
from llmeval.models.applications.endpoint_template import EndpointTemplate, HttpRequest
from llmeval.models.applications.responses import MAX_BYTES, TOO_LARGE, Response
from llmeval.models.http import Connections

MAX_REDIRECTS = 5

_QUERY = re.compile(r"[?#].*", re.DOTALL)


class Endpoint:
    """Sends what `template` builds. Nothing ever goes to a host other than its own."""

    def __init__(self, template: EndpointTemplate, connections: Connections) -> None:
        self._template, self._connections = template, connections
        self._origin = URL(template.origin)

    async def send(self, request: HttpRequest) -> Response:
        """The response. Raises ModelError, which is `billable` if the server may have acted."""
        url = URL(f"{self._origin}{request.target}", encoded=True)
        try:
            for _ in range(MAX_REDIRECTS + 1):
                async with self._connections.session.request(
                    request.method,
                    url,
                    headers=request.headers,
                    data=request.body,
                    allow_redirects=False,
                ) as response:
                    if not 300 <= response.status < 400:
                        return await self._read(response)
                    url = self._redirected(url, response)
        except (aiohttp.ClientError, ConnectionError) as error:
            raise errors.from_network(error, "url") or error from None
        raise ModelError(f'it redirects more than {MAX_REDIRECTS} times. Check "url".', "denied")

    def _redirected(self, url: URL, response: aiohttp.ClientResponse) -> URL:
        """Only a redirect that keeps the request whole is followed. Others lead to a login page."""
        location = response.headers.get("Location", "")
        keeps_request = (301, 307, 308) if response.method == "GET" else (307, 308)
        try:
            target = url.join(URL(location))
            same_place = (target.scheme, target.host, target.port) == (
                url.scheme,
                url.host,
                url.port,
            )
        except ValueError:
            same_place = False
        if location and same_place and response.status in keeps_request:
            return target.with_user(url.user).with_password(url.password) if url.user else target
        place = shown(secrets.masked_url(_QUERY.sub("", location)), 200)
        raise ModelError(
            f"HTTP {response.status}: it redirects to {place}. If that is the application, set "
            '"url" to it. If it is a login page, check "headers".',
            "denied" if same_place else "fatal",
        )

    async def _read(self, response: aiohttp.ClientResponse) -> Response:
        data = bytearray()
        async for chunk in response.content.iter_any():
            data += chunk
            if len(data) > MAX_BYTES:
                raise ModelError(TOO_LARGE, billable=True)
        if response.status not in (200, 201):
            raise self._error(response, data.decode(errors="replace"))
        return Response(bytes(data), response.content_type, response.charset)

    def _error(self, response: aiohttp.ClientResponse, body: str) -> ModelError:
        """A fault that is "denied" stops the variant once it has met many cases in a row."""
        status, advice = response.status, ""
        fault: Fault = "denied"
        if status == 429:
            fault = "limited"
        elif status in (408, 425) or (status >= 500 and status != 501):
            fault = "transient"
        elif status == 401:
            fault = "denied" if self._template.has_case_headers else "fatal"
            advice = ' Check the token in "headers".'
        elif status in (404, 405):  # a 404 may be about one case's order or account
            fault = "fatal" if status == 405 else "denied"
            advice = ' Check "url" and "method".'
        elif status in (402, 407):
            fault = "fatal"
        elif status < 300:
            advice = " Only a response with status 200 or 201 holds a whole reply."
        return ModelError(
            f"HTTP {status}: {errors.detail(body)}.{advice}",
            fault,
            errors.retry_after(response.headers, body),
            billable=status < 300 or status == 408 or (status >= 500 and status != 503),
        )
