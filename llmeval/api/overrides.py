"""The overrides that a run was stored with, as a later command uses them again."""

from collections.abc import Sequence
from pathlib import Path

from llmeval.config.discovery import ENDINGS
from llmeval.core.errors import ConfigError
from llmeval.core.secrets import MASK


def merged(stored: Sequence[str], given: Sequence[str]) -> list[str]:
    """Stored overrides, then new ones in their place. Only an API key may stay masked."""
    from llmeval.config.overrides import normal_key

    found = {normal_key(text.partition("=")[0].lstrip("+~")): text for text in [*stored, *given]}
    for key, text in found.items():
        if MASK in text and not text.endswith(f"api_key={MASK}"):
            raise ConfigError(f'"{key}" held a secret, which was not stored. Give it again.')
    return list(found.values())


def names_removed_file(root: Path, override: str) -> bool:
    """Whether it chooses a prompt or a params set whose file has since been removed."""
    group, _, name = override.partition("=")
    if group not in ("prompts", "params") or name == "null":
        return False
    stem = name.strip("'")
    return not any((root / group / f"{stem}{ending}").is_file() for ending in ENDINGS)
