"""Serves a GGUF file from this process, through llama.cpp's OpenAI-compatible server."""

import secrets
from pathlib import Path

from llmeval.core.errors import ConfigError


class Server:
    """A loaded model on a loopback port. Raises ConfigError if it cannot be loaded."""

    def __init__(self, path: Path) -> None:
        import xllamacpp  # type: ignore[import-untyped]

        self.api_key = secrets.token_urlsafe()
        self.slots = 1
        params = xllamacpp.CommonParams()
        params.model.path = str(path)
        params.api_keys = [self.api_key]
        params.verbosity = -1
        params.n_ctx = 8192
        params.n_predict = 1024
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 2
        try:
            self._server = xllamacpp.Server(params)
        except RuntimeError:
            raise ConfigError(f"{path} cannot be loaded. Download it again.") from None
        self.base_url = f"{self._server.listening_address}/v1"

    def close(self) -> None:
        """Stop serving and free the model."""
        self._server = None
