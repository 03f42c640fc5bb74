"""The one HTTP transport: aiohttp, with the environment's proxies and certificates."""

import functools
import json
import os
import ssl
import urllib.request
from collections.abc import Mapping
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from llmeval.core.errors import ConfigError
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
            whole = self._base.path.rstrip("/") + path
            url = self._urls[path] = self._base.with_path(whole, keep_query=True)
        try:
            data = dumps(body).encode()
            async with self.session.post(url, data=data, allow_redirects=False) as response:
                data = await response.read()
        except (aiohttp.ClientError, ConnectionError) as error:
            raise errors.from_network(error) or error from None
        if response.status != 200:
            raise errors.from_status(
                response.status, data.decode(errors="replace"), response.headers, self._key
            )
        try:
            return msgspec.json.decode(data)
        except ValueError:
            return _forgiving(data.decode(errors="replace"))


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
