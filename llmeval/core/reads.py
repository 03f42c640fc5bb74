"""The keys of `VariantInfo.files`, which say what the user's code has read.

A file's key is its path relative to the project. Other keys have one of the prefixes below, with
which no relative path can start.
"""

from collections.abc import Mapping

VARIABLE, LISTING, EXISTENCE = "/variable/", "/listing/", "/existence/"
ENVIRONMENT = "/environment/"
"""This file's code went through the whole environment, so a variable with no key was not set.

Its hash tells which of the variables that the file names were set.
"""
SET_IN = " < "
"""Follows that file's name if those variables are a dotenv file's, whose name comes next."""

DOTENV = "/dotenv/"
"""A library took variables from this file. Their values count, wherever they come from."""

OUTPUT = "output:"
"""Starts the hash of something that other code of the run wrote, such as the application."""
ABSENT = "absent"
"""The hash of something that the code looked for, but that was not there."""


def described(key: str) -> str:
    """What a key stands for, as the subject of a sentence."""
    if key.startswith(VARIABLE):
        return f"The environment variable {key.removeprefix(VARIABLE)}"
    if key.startswith(ENVIRONMENT):
        return "The environment"
    if key.startswith(LISTING):
        return f"The list of files {key.removeprefix(LISTING)}"
    if key.startswith(EXISTENCE):
        return f"The existence of {key.removeprefix(EXISTENCE)}"
    return f"The file {key}"


def differing(
    before: Mapping[str, str], after: Mapping[str, str], *, same_reader: bool = True
) -> list[str]:
    """The keys of what both sides read, and found different. An earlier output may differ."""
    scans = {key for key in (*before, *after) if key.startswith(ENVIRONMENT)}
    keys = (before.keys() & after.keys()) - scans
    if same_reader and scans & before.keys() and scans & after.keys():
        keys |= {key for key in (*before, *after) if key.startswith(VARIABLE)}
    hashes = ((key, before.get(key, ABSENT), after.get(key, ABSENT)) for key in sorted(keys))
    return [
        key
        for key, then, now in hashes
        if not then.startswith(OUTPUT) and then != now.removeprefix(OUTPUT)
    ]
