"""Which cases are known to have passed, so that `run --failed` can leave them out."""

from collections import defaultdict
from pathlib import Path

from msgspec import UNSET

from llmeval.core.errors import ConfigError
from llmeval.core.jsontext import digest
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Case
from llmeval.store import Store


def content_hash(case: Case) -> str:
    """A hash of what a case asks, expects and checks. A recorded reply is no part of it."""
    columns = {name: value for name, value in case.input.items() if name not in ("id", "output")}
    expected = [] if case.expected is UNSET else [case.expected]
    return digest((case.key, columns, expected, case.metrics, case.turns))


class Passed:
    """The cases that passed in a run, and if it was a `--failed` run, in the runs before it."""

    def __init__(self, root: Path, run: int) -> None:
        with Store(root) as store:
            chain = _chain(store, run)
            self._by_label = defaultdict[str, set[str]](set)
            for info in (info for variants in reversed(chain) for info in variants):
                passed = self._by_label[info.label]
                for entry in store.entries(info, messages=False):
                    if entry.verdict == "pass":
                        passed.add(content_hash(entry.case))
                    else:
                        passed.discard(content_hash(entry.case))
        prompts = {info.label: info.prompt for variants in chain for info in variants}
        self._by_prompt: dict[str, set[str]] = {}
        for label, prompt in prompts.items():
            own = self._by_label[label]
            self._by_prompt[prompt] = self._by_prompt.get(prompt, own) & own
        self.first_samples = {
            (info.prompt, info.settings.get("sample"), info.settings.get("sample_seed"))
            for info in chain[-1]
        }
        """Each prompt with the `sample` and `sample_seed` of the run that began the chain."""

    def under(self, label: str, prompt: str) -> frozenset[str]:
        """The `content_hash`es of the cases that passed under the variant with this label.

        For a new label, those that passed under every variant of its prompt.
        """
        return frozenset(self._by_label.get(label, self._by_prompt.get(prompt, ())))


def _chain(store: Store, run: int) -> list[list[VariantInfo]]:
    """The variants of a run, then of the run whose failures that one repeated, and so on."""
    if store.run(run).imported:
        raise ConfigError(
            f"Run {run} was imported, so what passed in it may not pass here. Write its failures "
            f'with "llmeval export {run} --format cases --failed", and run those.'
        )
    chain = [store.variants(run)]
    stored = {info.id for info in store.runs()}
    while chain[-1] and (earlier := chain[-1][0].failed_in) and earlier in stored and earlier < run:
        run = earlier
        chain.append(store.variants(run))
    return chain
