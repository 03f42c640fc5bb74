"""Downloads a model from the Hugging Face hub once, and remembers which file it became."""

import contextlib
import errno
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

import huggingface_hub
from filelock import FileLock
from huggingface_hub import constants, errors
from huggingface_hub.utils.tqdm import (
    are_progress_bars_disabled,
    disable_progress_bars,
    enable_progress_bars,
)

from llmeval.core.errors import ConfigError, suggest
from llmeval.models.local.weights import parts

_PREFERRED = ("Q8_0", "Q4_K_M")
_DESCRIPTION = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
_TENSORS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")


def download(repo: str, file: str | None, revision: str | None) -> Path:
    """The GGUF file for a repository, or for one file in it. Only the first call is online."""
    source = f"{repo}@{revision}" if revision else repo
    try:
        folder = huggingface_hub.cached_assets_path("llmeval", source, file or "default")
        record = folder / "location"
        if path := _recorded(record):
            return path
        with FileLock(folder / "lock"):
            if not (path := _recorded(record)):
                with _progress(source):
                    path = _obtain(repo, file, revision, folder)
                record.write_bytes(os.fsencode(path))
        return path
    except Exception as error:  # The hub client lets its HTTP library's own errors through.
        name = f"{source}/{file}" if file else source
        raise ConfigError(f"model local/{name}: {_explain(error)}") from error


@contextlib.contextmanager
def _progress(repo: str) -> Iterator[None]:
    """Bars at a terminal. In a log, where each update would be a line, there is just this one."""
    print(f"Downloading and preparing {repo}. This is done once.", file=sys.stderr, flush=True)
    if sys.stderr.isatty() or are_progress_bars_disabled():
        yield
        return
    disable_progress_bars()
    try:
        yield
    finally:
        enable_progress_bars()


def _recorded(record: Path) -> Path | None:
    """The file that an earlier download gave, unless some of it has been deleted since."""
    if not record.exists():
        return None
    path = Path(os.fsdecode(record.read_bytes()))
    return path if all((path.parent / name).is_file() for name in parts(path.name)) else None


def _obtain(repo: str, file: str | None, revision: str | None, folder: Path) -> Path:
    # The client reads its environment variable at import, which the user's code may have done.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    info = huggingface_hub.model_info(
        repo, revision=revision, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT
    )
    names = [sibling.rfilename for sibling in info.siblings or []]

    def get(name: str) -> Path:
        return Path(huggingface_hub.hf_hub_download(repo, name, revision=info.sha))

    if chosen := _choose(repo, file, names):
        first, *_ = [get(name) for name in parts(chosen)]
        return first
    return _convert(names, get, folder / "Q8_0.gguf")


def _choose(repo: str, file: str | None, names: list[str]) -> str | None:
    """Which GGUF file to download, if the repository has any."""
    # An mmproj file is a vision model's image encoder, which cannot reply.
    models = [n for n in names if n.lower().endswith(".gguf") and "mmproj" not in n.lower()]
    models = [name for name in models if name == parts(name)[0]]
    if file:
        if file not in names:
            raise ConfigError(f"{repo} has no such GGUF file. {suggest(file, models)}")
        return file
    for kind in _PREFERRED:
        if matching := [name for name in models if kind in PurePosixPath(name).name.upper()]:
            models = matching
            break
    if len(models) > 1:
        raise ConfigError(
            f"it has several GGUF files: {', '.join(models)}. "
            f"Name one, as in local/{repo}/{models[0]}."
        )
    return models[0] if models else None


def _convert(names: list[str], get: Callable[[str], Path], target: Path) -> Path:
    from llmeval.models.local.convert import Checkpoint, refuse

    tensors = [name for name in names if _TENSORS.fullmatch(name)]
    if not tensors or not {"config.json", "tokenizer.json"} <= set(names):
        refuse("it has neither a GGUF file nor model.safetensors with a tokenizer.json")
    # The small files decide whether the large ones are worth downloading.
    config, *_ = [get(name) for name in _DESCRIPTION if name in names]
    checkpoint = Checkpoint(config.parent)
    partial = target.with_suffix(".partial")
    try:
        checkpoint.write_gguf([get(name) for name in tensors], partial)
        return partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _explain(error: BaseException) -> str:
    """The cause and the fix."""
    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    match error:
        case ConfigError():
            return str(error)
        case errors.GatedRepoError():
            return "the repository is gated. Accept its terms on the hub, then set HF_TOKEN."
        case errors.RepositoryNotFoundError():
            return (
                "the hub has no such repository. Check the name, or set HF_TOKEN if it is private."
            )
        case errors.RevisionNotFoundError():
            return "the repository has no such revision. Name a commit, a tag or a branch."
        case errors.OfflineModeIsEnabled():
            return "it is not downloaded yet, and HF_HUB_OFFLINE is set. Unset it for one run."
        case errors.HfHubHTTPError():
            return (
                f"the hub answered HTTP {error.response.status_code}. "
                "Check the name and HF_TOKEN, or try again later."
            )
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return f"the disk is full. Free some space, or move {constants.HF_HOME} with HF_HOME."
        case OSError(filename=str()):
            return f"cannot use {error.filename}: {error.strerror}. Set HF_HOME to another folder."
    cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
    return (
        f"cannot download it from {constants.ENDPOINT} ({cause}). "
        "The first run needs the network: check the connection, or name a .gguf file on disk."
    )
