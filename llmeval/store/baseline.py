"""A finished run as one JSON file, which a team commits and compares later runs with."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from llmeval.core.errors import ConfigError
from llmeval.core.jsontext import dumps
from llmeval.core.runs import RunInfo, VariantInfo
from llmeval.core.types import Data, Entry
from llmeval.core.variant_names import named
from llmeval.store import format2
from llmeval.store.baseline_lines import BaselineLines
from llmeval.store.reader import Store
from llmeval.store.rows import DAMAGE
from llmeval.store.texts import Packer, unpack, unpack_try

FORMAT = 2
_LARGE = 2**22  # bytes, beyond which a file is not read into memory whole
WRITE_ONE = 'Write one with "llmeval export --format baseline -o FILE".'


def baseline_text(store: Store, run: RunInfo) -> Iterator[str]:
    """The file's text, with a line for each case and each long text, so that it diffs well."""
    if run.origin == "optimize":
        raise ConfigError(f"Run {run.id} is an optimization, which is no baseline. Use a run.")
    if run.state != "finished" and run.origin == "race":
        raise ConfigError(f"Run {run.id} is a partial race, so it cannot be a baseline. Use a run.")
    if run.state != "finished":
        raise ConfigError(f"Run {run.id} is partial, so it cannot be a baseline. Finish it first.")
    texts: dict[str, str] = {}
    yield f'{{"llmeval_baseline":{FORMAT},"run":{dumps(run)},"variants":['
    for index, variant in enumerate(store.variants(run.id)):
        packer = Packer(variant.template, variant.settings.get("vars", {}))
        yield f'{"," if index else ""}\n{{"info":{dumps(variant)},"entries":['
        for number, entry in enumerate(store.entries(variant)):
            yield f"{',' if number else ''}\n{dumps(_packed(entry, packer))}"
        texts |= packer.take_new()
        yield "\n]}"
    yield '],"texts":{'
    for index, key in enumerate(sorted(texts)):
        yield f'{"," if index else ""}\n"{key}":{dumps(texts[key])}'
    yield "\n}}\n"


def _packed(entry: Entry, packer: Packer) -> dict[str, Any]:
    data = json.loads(dumps(entry))
    return {
        "case": packer.pack(data["case"]),
        "messages": packer.pack(data["messages"], entry.case.input),
        "tries": [packer.pack_try(attempt) for attempt in data["tries"]],
        "verdict": entry.verdict,
    }


class _SavedVariant(Data, frozen=True):
    info: VariantInfo
    entries: list[dict[str, Any]]


class _File(Data, frozen=True):
    llmeval_baseline: int
    run: RunInfo
    variants: list[_SavedVariant]
    texts: dict[str, str] = {}


def _is_all_found(lines: BaselineLines, outline: _File) -> bool:
    """Whether no entry or text is left in the outline, as in a file that was laid out anew."""
    is_empty = not outline.texts and not any(saved.entries for saved in outline.variants)
    return is_empty and len(lines.variants) == len(outline.variants)


class Baseline:
    """A baseline file of any released format. Raises ConfigError if the file is none."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading():
            self._lines = BaselineLines(path) if path.stat().st_size > _LARGE else None
            self._file = self._parsed(self._lines.outline if self._lines else path.read_bytes())
            if self._lines and not _is_all_found(self._lines, self._file):
                self._lines, self._file = None, self._parsed(path.read_bytes())
        self.run = self._file.run
        self.variants = named([saved.info for saved in self._file.variants])
        self._indexes = {info.label: index for index, info in enumerate(self.variants)}

    def _parsed(self, text: bytes) -> _File:
        data = json.loads(text)
        version = data.get("llmeval_baseline") if isinstance(data, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise ConfigError(f"{self.path} was written by a newer llmeval. Upgrade llmeval.")
        return msgspec.convert(data, _File)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ConfigError(f"Cannot read {self.path}: {error.strerror}.") from None
        except DAMAGE as error:
            raise ConfigError(f"{self.path} is not a baseline ({error}). {WRITE_ONE}") from None

    def entries(self, variant: VariantInfo) -> Iterator[Entry]:
        """A variant's cases with their tries, in order."""
        index, lines = self._indexes[variant.label], self._lines
        with self._reading():
            for data in lines.entries(index) if lines else self._file.variants[index].entries:
                yield msgspec.convert(self._unpacked(data), Entry)

    def _unpacked(self, data: dict[str, Any]) -> dict[str, Any]:
        if self._file.llmeval_baseline == 1:
            return data | {"tries": [format2.with_steps(t, data["case"]) for t in data["tries"]]}
        text_of = self._lines.text if self._lines else self._file.texts.__getitem__
        return data | {
            "case": unpack(data["case"], text_of),
            "messages": unpack(data["messages"], text_of),
            "tries": [unpack_try(attempt, text_of) for attempt in data["tries"]],
        }
