"""The one HTTP transport: aiohttp, with the environment's proxies and certificates."""

import functools
import json
import os
import ssl
import urllib.request
from collections.abc import AsyncIterable, Mapping
from typing import IO, Any

import aiohttp
import msgspec
from yarl import URL

from llmeval.core.errors import ConfigError, ModelError
from llmeval.core.jsontext import dumps
from llmeval.models import errors

CONNECT_TIMEOUT = 10


class Connections:
    """A pool of connections to the server at `url`, which sends `headers` with every request."""

    def __init__(self, url: URL, headers: Mapping[str, str], *, proxied: bool = True) -> None:
        self._headers = headers
        self._proxy = _proxy(url) if proxied else None
        self._ssl = _trust() if url.scheme == "https" else True
        self._session: aiohttp.ClientSession | None = None

    @property
    def session(self) -> aiohttp.ClientSession:
        """Opened on first use, on the running event loop."""
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, ssl=self._ssl),
                headers=self._headers,
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_TIMEOUT),
                cookie_jar=aiohttp.DummyCookieJar(),
                proxy=self._proxy,
            )
        return self._session

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None


class JsonClient(Connections):
    """Posts JSON to paths under one URL. `proxied` is false for a server that llmeval started.

    `key` is the one among the `headers`, which decides what advice a refusal gets.
    """

    def __init__(
        self, base: str, headers: Mapping[str, str], key: str = "", *, proxied: bool = True
    ) -> None:
        self._base = url = URL(base)
        self._urls: dict[str, URL] = {}
        self._headers = {"Content-Type": "application/json"}
        self._headers |= {name: value for name, value in headers.items() if value}
        self._key = key
        if url.user:  # the URL's own credentials take the key's place
            self._headers.pop("Authorization", None)
            self._key = ""
        super().__init__(url, self._headers, proxied=proxied)

    async def post(self, path: str, body: Any) -> Any:
        """The JSON in the response. Raises ModelError for any other outcome."""
        if (url := self._urls.get(path)) is None:
            url = self._urls[path] = self._url(path, {})
        return await self._json("POST", url, dumps(body).encode(), None)

    async def request(
        self,
        method: str,
        path: str,
        body: AsyncIterable[bytes] | None = None,
        *,
        query: Mapping[str, Any] = {},
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        """As `post`, for any method, and for a body that is streamed."""
        return await self._json(method, self._url(path, query), body, headers)

    async def _json(
        self, method: str, url: URL, body: Any, headers: Mapping[str, str] | None
    ) -> Any:
        try:
            async with self.session.request(
                method, url, data=body, headers=headers, allow_redirects=False
            ) as response:
                data = await response.read()
        except (aiohttp.ClientError, ConnectionError) as error:
            raise errors.from_network(error) or error from None
        if response.status != 200:
            raise self._refusal(response, data)
        try:
            return msgspec.json.decode(data)
        except ValueError:
            return _forgiving(data.decode(errors="replace"))

    async def download(
        self, path: str, file: IO[bytes], query: Mapping[str, str], *, quiet_limit: float
    ) -> None:
        """Write a response's body to a file. It may take any time, but not be quiet for long."""
        timeout = aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT, sock_read=quiet_limit)
        try:
            url = self._url(path, query)
            async with self.session.get(url, timeout=timeout, allow_redirects=False) as response:
                if response.status != 200:
                    raise self._refusal(response, await response.read())
                async for chunk in response.content.iter_any():
                    file.write(chunk)
        except (aiohttp.ClientError, ConnectionError) as error:
            raise errors.from_network(error) or error from None

    def path_of(self, url: str) -> str | None:
        """The path that leads to a URL; None if that is not under this client's own."""
        base = str(self._base.with_user(None).with_query(None)).rstrip("/")
        return url.removeprefix(base) if url.startswith(f"{base}/") else None

    def _url(self, path: str, query: Mapping[str, Any]) -> URL:
        url = self._base.with_path(self._base.path.rstrip("/") + path, keep_query=True)
        return url.update_query(query) if query else url

    def _refusal(self, response: aiohttp.ClientResponse, body: bytes) -> ModelError:
        text = body.decode(errors="replace")
        return errors.from_status(response.status, text, response.headers, self._key)


def _forgiving(text: str) -> Any:
    """A reply cut in the middle of a character is not strict JSON, but has been paid for."""
    try:
        return json.loads(text)
    except ValueError:
        raise errors.no_completion(text) from None


def _proxy(url: URL) -> str | None:
    """Looked up once: aiohttp's `trust_env` would do it in a thread for every request."""
    proxies = urllib.request.getproxies()
    if urllib.request.proxy_bypass(f"{url.host}:{url.port}"):
        return None
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _trust() -> ssl.SSLContext | bool:
    """The certificates that litellm would trust."""
    import certifi

    verify = os.environ.get("SSL_VERIFY", "")
    if verify.lower() == "false":
        return False
    files = (verify, os.environ.get("SSL_CERT_FILE", ""), certifi.where())
    file = next(filter(os.path.isfile, files))
    return _context(file, os.stat(file).st_mtime_ns)


@functools.cache
def _context(file: str, _version: int) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=file)
    except ssl.SSLError:
        raise ConfigError(f"{file} holds no certificates. Check SSL_CERT_FILE.") from None
