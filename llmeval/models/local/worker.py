"""The script that holds one model: `Server` runs it as a child process.

It reads a line of JSON options, prints its address, and serves until its input closes, so that
it cannot outlive its parent.
"""

import json
import os
import signal
import sys

_CONTEXT_TOKENS = 8192  # llama.cpp lowers this to the model's own limit.
_DEFAULT_REPLY_TOKENS = 1024  # A small model may never stop by itself.
_LOG_ERRORS_ONLY = 1


def _threads() -> int:
    """About one for each physical core: sibling threads only compete for memory bandwidth."""
    cpus = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cpus, max(4, cpus // 2), 8)


def _serve(path: str, api_key: str, slots: int) -> None:
    import xllamacpp  # type: ignore[import-untyped]

    params = xllamacpp.CommonParams()
    params.model.path = path
    params.api_keys = [api_key]
    params.ui = False
    params.prefill_assistant = False  # Or a last assistant message is echoed into the reply.
    params.offline = True
    params.verbosity = _LOG_ERRORS_ONLY
    params.n_parallel = slots
    params.n_ctx = slots * _CONTEXT_TOKENS
    params.n_predict = _DEFAULT_REPLY_TOKENS
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _threads()
    # Reusing part of an earlier prompt rounds differently, which changes even a greedy reply.
    params.cache_prompt = False
    params.cache_ram_mib = 0
    # An abandoned request is noticed only between batches.
    params.n_batch = params.n_ubatch
    server = xllamacpp.Server(params)
    print(server.listening_address, flush=True)
    sys.stdin.read()
    os._exit(0)  # The server's destructor would wait for every open request.


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # What Ctrl-C means is the parent's decision.
    _serve(**json.loads(sys.stdin.readline()))
