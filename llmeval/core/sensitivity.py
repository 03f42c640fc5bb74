"""Decides where a value from the environment, a header or a URL must be hidden.

Every such value is private unless it is plainly harmless. Its shape then says whether it could
also be an ordinary word in a reply. Its name can only make it more private, or mark it as one that
the system sets, a model's name or a quantity.
"""

import os
import re
from enum import IntEnum


class Sensitivity(IntEnum):
    """Where a value is hidden. Each level includes those before it."""

    HARMLESS = 0
    """Nowhere: a small number, a switch, a path, a model's name."""
    PRIVATE = 1
    """In error text, where it stands alone."""
    PASSWORD = 2
    """In error text, also as part of a path or a longer name."""
    TOKEN = 3
    """Everywhere, since no reply or case would hold it by chance."""


CREDENTIAL_NAME = re.compile(
    r"(?i)((^|[\s._-])((api|access|secret|private)[_-]?key|secret|token|authorization|cookie"
    r"|credentials?)|pass(word|wd|phrase)|[._-](pass|pwd?|pin)|-key|-auth)$"
)
SYSTEM_NAME = re.compile(
    r"_|PATH|HOME|(OLD)?PWD|USER(NAME)?|LOGNAME|HOSTNAME|SHELL|LANG(UAGE)?|LC_[A-Z]+|TZ|EDITOR"
    r"|PAGER|(COLOR)?TERM|TERM_PROGRAM|LS_COLORS|OS|CONDA_DEFAULT_ENV|PYTEST_CURRENT_TEST"
    r"|GITHUB_(ACTION|ACTOR|EVENT_NAME|JOB|(BASE_|HEAD_)?REF(_NAME|_TYPE)?|REPOSITORY(_OWNER)?"
    r"|RUN_ID|WORKFLOW|(WORKFLOW_)?SHA)|RUNNER_(OS|ARCH|NAME)|GIT_(COMMIT|BRANCH)"
    r"|CI_(COMMIT_[A-Z_]+|(JOB|PROJECT)_(NAME|STAGE))|LITELLM_((OFFLINE_)?MODE|LOCAL_[A-Z_]+)"
)
_MODEL_NAME = re.compile(r"(?i)(model|deployment)(_name|_id)?$")
_QUANTITY_NAME = re.compile(
    r"(?i)(^|[._-])(max|min|port|size|limit|timeout|count|tokens|seconds|ms|seed|year)([._-]|$)"
)
_SWITCH_OR_NUMBER = re.compile(r"(?i)true|false|none|null|auto|-?\d{1,3}(\.\d+)?")
_PATH_OR_MODEL = re.compile(
    r"(~|\.\.?)?(/[\w.@-]+)+/?"  # /srv/data, ./data
    r"|([\w.@-]+/)+\w*[.:-][\w.:@-]+"  # openai/gpt-4o, data/cases.csv
    r"|[\w-]+\.(py|ya?ml|jsonl?|csv|txt|md|db)"
    r"|\w+://[^@?\s]*"
)
_UUID = re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SHORTEST = 4


def sensitivity(value: str, name: str) -> Sensitivity:
    """How private the value of the variable, header or parameter `name` is."""
    if len(value) < _SHORTEST - 1 or _is_local_path(value):
        return Sensitivity.HARMLESS
    has_letter = any(map(str.isalpha, value))
    unlike_a_word = len(value) >= 8 and has_letter and any(map(str.isdigit, value))
    if CREDENTIAL_NAME.search(name):
        if value.lower() in ("true", "false", "none", "null"):
            return Sensitivity.HARMLESS
        # A key such as "ollama" is also a word, and hiding that would change replies.
        distinctive = unlike_a_word or (has_letter and len(value) >= 16)
        return Sensitivity.TOKEN if distinctive else Sensitivity.PASSWORD
    if SYSTEM_NAME.fullmatch(name) or _MODEL_NAME.search(name):
        return Sensitivity.HARMLESS
    if random_parts(value) or (unlike_a_word and name.endswith("_KEY")):
        return Sensitivity.TOKEN
    if len(value) < _SHORTEST or _SWITCH_OR_NUMBER.fullmatch(value):
        return Sensitivity.HARMLESS
    if value.isdecimal() and _QUANTITY_NAME.search(name):
        return Sensitivity.HARMLESS
    return Sensitivity.HARMLESS if _PATH_OR_MODEL.fullmatch(value) else Sensitivity.PRIVATE


def random_parts(value: str) -> list[str]:
    """The stretches of a value that a machine seems to have drawn at random."""
    runs = re.findall(r"[A-Za-z0-9]{12,}", value)
    return [match[0] for match in _UUID.finditer(value)] + list(filter(_is_random, runs))


def _is_random(run: str) -> bool:
    if run.isalpha():  # more changes of case than CamelCase has
        return len(run) >= 16 and len(re.findall("[a-z][A-Z]", run)) >= len(run) / 5
    word_and_year = re.fullmatch(r"[A-Za-z][a-z]+\d{1,4}", run)
    return not run.isdigit() and not word_and_year


def _is_local_path(value: str) -> bool:
    """Whether it starts in a folder of this machine. A key in base 64 can start with "/" too."""
    top = re.match(r"/[^/\0]+(?=/|$)|[A-Za-z]:\\", value)
    return bool(top and os.path.isdir(top[0]))
