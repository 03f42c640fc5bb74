"""Finds variables that an override sets but nothing uses, as when a name is misspelt."""

import difflib
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from llmeval.config.compose import Project
from llmeval.core.errors import ConfigError, shown, suggest
from llmeval.core.placeholders import Template
from llmeval.core.variants import Variant
from llmeval.judges.rubrics import RUBRICS
from llmeval.models.applications.definitions import request_template
from llmeval.usercode.sources import sources

_INTERPOLATION = re.compile(r"(?<!\\)\$\{(?:oc\.\w+: *)?(?:\.*vars(?:[.\[]([\w-]+))?|\.([\w-]+))")
_KEY_OF_INPUT = r"""\binput(?:\[|\.get\(|\.pop\()\s*(?:"([^"]+)"|'([^']+)')"""
_NOT_TEMPLATES = ("name", "model", "models")


class _Uses(NamedTuple):
    """What one prompt and its tests take from a case's variables."""

    names: set[str]
    """Those in placeholders, and those that its Python looks up in `input`."""
    code: str
    is_open: bool
    """Its Python may read variables that it never names, as in `format(**call.input)`."""


class VariableUsage:
    """Works out whether variants use a variable, reading each prompt and its code only once."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._known: dict[Any, _Uses] = {}

    def may_use(self, variant: Variant, name: str) -> bool:
        """Whether a variant might read a variable.

        Python that can read any variable is taken to, unless the name looks like a typo of another.
        """
        uses = self._uses(variant)
        if name in uses.names or self._is_interpolated(variant, name, {name}):
            return True
        if not uses.is_open:
            return False
        is_named = re.search(rf"\b{re.escape(name)}\b", uses.code)
        return bool(is_named) or not self.near_miss(variant, name)

    def near_miss(self, variant: Variant, name: str) -> str | None:
        """The variable that was probably meant, unless a file gives this one a default."""
        declared = set(_declared(self._project.written[variant.overrides][0]))
        if name in declared:
            return None
        others = {other.lower(): other for other in sorted(self.names(variant) | declared)}
        close = difflib.get_close_matches(name.lower(), others, n=1, cutoff=0.75)
        return others[close[0]] if close else None

    def names(self, variant: Variant) -> set[str]:
        return self._uses(variant).names

    def is_open(self, variant: Variant) -> bool:
        return self._uses(variant).is_open

    def _is_interpolated(self, variant: Variant, name: str, seen: set[str]) -> bool:
        """Whether a setting, or another variable that is in use, is made from it."""
        written = self._project.written[variant.overrides]
        for holder, named in itertools.chain(*map(_interpolations, written)):
            if named not in (name, None) or holder in seen:
                continue
            if holder is None or holder in self.names(variant) or self.is_open(variant):
                return True
            if self._is_interpolated(variant, holder, seen | {holder}):
                return True
        return False

    def _uses(self, variant: Variant) -> _Uses:
        settings, tests = variant.settings, variant.tests
        written = settings.providers, settings.application, settings.user, settings.tools
        key = variant.prompt, settings.model, repr((written, tests.metrics))
        key_of_cases = tests.references_where, bool(tests.references)
        if (key, key_of_cases) not in self._known:
            self._known[key, key_of_cases] = self._read(variant)
        return self._known[key, key_of_cases]

    def _read(self, variant: Variant) -> _Uses:
        prompt, settings = variant.prompt, variant.settings
        texts = [text for m in prompt.messages for text in (m.content, *m.images)]
        names = _placeholders([*texts, prompt.code or ""], braces=prompt.braces)
        metrics = [variant.tests.metrics, *_case_metrics(variant.tests.references)]
        names |= _placeholders([text for _, text in _strings(settings.user)])
        code, is_open = [], False
        if service := request_template(settings, variant.place("applications")):
            names |= service.variables
            is_open = service.sends_all
        for key, text in _strings(metrics):
            if key in ("python", "code"):
                code.append(self._source(text) if key == "python" else self._inline(text))
                is_open |= not code[-1]  # it is in an installed package
            elif key not in _NOT_TEMPLATES:
                names |= _placeholders([RUBRICS[text].text if text in RUBRICS else text])
        applications = [str(target) for target in settings.providers]
        if settings.model.startswith("python/"):
            applications.append(settings.model.removeprefix("python/"))
        applications += [text for key, text in _strings(settings.tools) if key == "python"]
        code += map(self._source, applications)
        source = "\n".join(code)
        names |= set(re.findall(r"<<(\w+)[:>]", source))  # in a rubric that the code sends
        if prompt.code:  # where each variable is a Python name too
            source += self._inline(prompt.code)
            names |= set(re.findall(r"\b[^\W\d]\w*", prompt.code)) & settings.vars.keys()
        names |= {double or single for double, single in re.findall(_KEY_OF_INPUT, source)}
        takes_all = re.search(r"\binput\b", re.sub(_KEY_OF_INPUT, "", source))
        return _Uses(names, source, is_open or bool(applications or takes_all))

    def _source(self, target: str) -> str:
        root, file = self._project.root, target.rpartition(":")[0]
        if file.endswith(".py"):
            return _joined(sources(root, [root / file]))
        return _joined(sources(root, inline=f"import {file}".encode())[1:])

    def _inline(self, code: str) -> str:
        return _joined(sources(self._project.root, inline=code.encode(errors="replace")))


def refuse_unused(project: Project, variants: Sequence[Variant], *, is_whole: bool) -> None:
    """Raise ConfigError for a variable that no variant uses.

    Unless `variants` are the whole sweep, the others may use it, so only a near miss is refused.
    """
    usage = VariableUsage(project)
    for name in sorted({name for variant in variants for name in variant.swept_vars}):
        setting = [variant for variant in variants if name in variant.swept_vars]
        if any(usage.may_use(variant, name) for variant in setting):
            continue
        meant = next(filter(None, (usage.near_miss(variant, name) for variant in setting)), None)
        if meant or is_whole:
            known = sorted({other for variant in setting for other in usage.names(variant)})
            hint = suggest(name, [meant] if meant else known) if meant or known else "Remove it."
            if any(usage.is_open(variant) for variant in setting):
                hint += ' If your Python does read it, give it a default under "vars".'
            raise ConfigError(
                f"vars.{name} is set, but no prompt or metric uses {shown(f'<<{name}>>')}. {hint}"
            )


def _declared(settings: dict[str, Any]) -> Iterator[str]:
    """The names under each `vars`, whichever file it came from."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from value if key == "vars" else _declared(value)


def _interpolations(
    settings: Any, path: tuple[str, ...] = ()
) -> list[tuple[str | None, str | None]]:
    """For each `${vars.NAME}`: the variable that holds it, or None for another setting; and NAME.

    NAME is None for `${vars}`, which takes them all.
    """
    if isinstance(settings, dict):
        return [
            found for key, item in settings.items() for found in _interpolations(item, (*path, key))
        ]
    holder = path[path.index("vars") + 1] if "vars" in path[:-1] else None
    matches = (m for _, text in _strings(settings) for m in _INTERPOLATION.finditer(text))
    return [(holder, match[1] or match[2]) for match in matches]


def _placeholders(texts: list[str], *, braces: bool = False) -> set[str]:
    names: set[str] = set()
    for text in texts:
        try:
            names |= Template(text, "", braces=braces).names
        except ConfigError:  # a bad format, which is reported with its place once the job is built
            names |= set(re.findall(r"<<([^:<>]+)", text))
    return names


def _strings(written: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each text in nested data, after the key that it stands under."""
    if isinstance(written, str):
        yield key, written
    elif isinstance(written, dict):
        for inner, item in written.items():
            yield from _strings(item, inner)
    elif isinstance(written, list | tuple):
        for item in written:
            yield from _strings(item, key)


def _case_metrics(cases: Any) -> Iterator[Any]:
    """The metrics of inline cases and of their turns."""
    for case in cases if isinstance(cases, list | tuple) else ():
        if isinstance(case, dict):
            yield case.get("metrics")
            yield from _case_metrics(case.get("turns"))


def _joined(files: list[bytes]) -> str:
    return b"\n".join(files).decode(errors="replace")
