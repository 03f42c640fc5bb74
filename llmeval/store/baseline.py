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
from llmeval.store.reader import Store
from llmeval.store.rows import DAMAGE
from llmeval.store.texts import Packer, unpack, unpack_try

FORMAT = 2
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


class Baseline:
    """A baseline file of any released format. Raises ConfigError if the file is none."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading():
            data = json.loads(path.read_bytes())
            if isinstance(data, dict) and data.get("llmeval_baseline", 0) > FORMAT:
                raise ConfigError(f"{path} was written by a newer llmeval. Upgrade llmeval.")
            self._file = msgspec.convert(data, _File)
        self.run = self._file.run
        self.variants = named([saved.info for saved in self._file.variants])
        self._entries = {saved.info.label: saved.entries for saved in self._file.variants}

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
        with self._reading():
            for data in self._entries[variant.label]:
                yield msgspec.convert(self._unpacked(data), Entry)

    def _unpacked(self, data: dict[str, Any]) -> dict[str, Any]:
        if self._file.llmeval_baseline == 1:
            return data | {"tries": [format2.with_steps(t, data["case"]) for t in data["tries"]]}
        text_of = self._file.texts.__getitem__
        return data | {
            "case": unpack(data["case"], text_of),
            "messages": unpack(data["messages"], text_of),
            "tries": [unpack_try(attempt, text_of) for attempt in data["tries"]],
        }
