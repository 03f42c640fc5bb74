"""Limits on what a compressed file unpacks to."""

from pathlib import Path

from llmeval.core.errors import ConfigError

MAX_UNPACKED = 2_000_000_000  # bytes
MAX_EXPANSION = 200  # times the file's size, once past _SMALL
_SMALL = 20_000_000


def unpacked_limit(path: Path) -> int:
    """The most bytes that this file may unpack to."""
    return min(MAX_UNPACKED, max(_SMALL, MAX_EXPANSION * path.stat().st_size))


def check_gzip(path: Path, name: str) -> None:
    """Raise ConfigError for a file that is damaged or past the limit, before any row is parsed.

    The size in its trailer is not used, since that wraps at 4 GB and covers only the last member.
    """
    import gzip
    import zlib

    limit = unpacked_limit(path)
    try:
        with gzip.open(path) as file:
            while file.read(1 << 18):
                if file.tell() > limit:
                    raise ConfigError(
                        f"{name}: unpacks to more than the limit of {limit:,} bytes. If you trust "
                        "it, unpack it first."
                    )
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise ConfigError(
            f"{name}: is damaged, cut short, or not compressed with gzip. Get it again, or take "
            '".gz" off its name if it is plain text.'
        ) from None
