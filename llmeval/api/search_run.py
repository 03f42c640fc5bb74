"""An open run that takes new prompts as a search proposes them."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from msgspec.structs import replace

from llmeval.api.execution import OpenRun
from llmeval.api.optimize_planning import OptimizePlan
from llmeval.api.planning import Planned
from llmeval.core.errors import ConfigError, ModelError, Notify, Stopped
from llmeval.core.events import Event, Listener, broadcast
from llmeval.core.types import Case
from llmeval.core.variants import Prompt
from llmeval.engine import Work
from llmeval.engine.token_bounds import most_tokens, typical_reply
from llmeval.optimize.candidates import Candidate, Graded, lead
from llmeval.optimize.ceilings import Allowance, CallCeiling, dollars
from llmeval.optimize.gain import Tried


class Trial:
    """A candidate, with how it has done on each case's position so far."""

    def __init__(self, candidate: Candidate, planned: Planned) -> None:
        self.candidate, self.job, self.info = candidate, planned.job, planned.info
        self.graded: dict[int, Graded] = {}
        self.cost = 0.0
        self.affordable = True
        """False if the budget would not cover its test."""

    def on(self, cases: Sequence[Case]) -> list[Graded]:
        """Its results on those of these cases that it was given."""
        return [self.graded[case.position] for case in cases if case.position in self.graded]


class SearchRun(OpenRun):
    """The `Trials` of a search. Each candidate is stored as a variant once it gets a case."""

    def __init__(
        self,
        plan: OptimizePlan,
        *,
        progress: Listener | None = None,
        notify: Notify = lambda text: None,
    ) -> None:
        plan.load()
        self.notes: list[str] = []
        self._heard: dict[tuple[int, int], Graded] = {}
        listener = broadcast([*filter(None, [progress]), self._hear])
        super().__init__(plan.prepared, progress=listener, notify=notify)
        self._plan, self.train, self.val = plan, plan.split.train, plan.split.val
        ledger = self._writer.ledger
        self.calls = CallCeiling(plan.max_calls, ledger, ledger.counted())
        self.client.sender.count_request = self.calls.count
        self.allowance = Allowance(
            self.calls, self.client.budget, plan.calls_per_case, len(plan.split.test)
        )
        [planned], [stored] = plan.prepared.plan.items, self._writer.variants
        self._cases, prompt = planned.cases, planned.job.variant.prompt
        self.original = Trial(Candidate(prompt), planned._replace(info=stored))
        self._trials = {prompt: self.original}
        self._numbers = Counter[str]()

    def _notice(self, text: str) -> None:
        self.notes.append(text)
        super()._notice(text)

    def _hear(self, event: Event) -> None:
        if event.kind == "entry_completed":
            entry = event.entry
            tries = [entry.tries[number] for number in sorted(entry.tries)]
            graded = Graded(entry.case, tries, entry.variant.rule.total)
            self._heard[entry.variant.id, entry.case.position] = graded

    def note(self, text: str) -> None:
        self.notices.warn(text)

    def room(self) -> int:
        return self.allowance.room()

    def accepts(self, candidate: Candidate) -> bool:
        if (prompt := candidate.prompt()) is None:
            return False
        if prompt not in self._trials:
            try:
                planned = self._planned(prompt)
            except ConfigError:
                return False
            self._trials[prompt] = Trial(candidate, planned)
        return True

    def _planned(self, prompt: Prompt) -> Planned:
        variant = self.original.job.variant
        settings = replace(variant.settings, exclude_examples=False)
        planned = self._prepared.plan.planned(replace(variant, prompt=prompt, settings=settings))
        assert planned
        return planned

    def trial(self, candidate: Candidate) -> Trial:
        """That of an accepted candidate."""
        prompt = candidate.prompt()
        assert prompt
        return self._trials[prompt]

    async def grade(self, candidate: Candidate, cases: Sequence[Case]) -> list[Graded]:
        trial = self.trial(candidate)
        new = list({c.position: c for c in cases if c.position not in trial.graded}.values())
        if new and not trial.info.id:
            is_rewrite = candidate.instructions != self.original.candidate.instructions
            self._numbers[kind := "rewrite" if is_rewrite else "examples"] += 1
            info = replace(trial.info, label=f"{kind} {self._numbers[kind]}")
            trial.info = self._writer.add(replace(info, n_cases=len(self._cases)), self._cases)
        if self.client.budget and new and not trial.graded:
            await self._grade(trial, [new.pop(0)])  # shows what it costs, before more is spent
        if new and trial.affordable:
            await self._grade(trial, new)
        unknown = (Graded(case, (), trial.info.rule.total) for case in cases)
        return [trial.graded.get(graded.case.position, graded) for graded in unknown]

    async def _grade(self, trial: Trial, cases: list[Case]) -> None:
        self.allowance.keep_for_test()
        spent = self._spent
        [found] = await self._evaluated([Work(trial.job, trial.info, cases)])
        # The budget alone knows of a metric's own calls, and the tries alone of reused replies.
        cost = max(self._spent - spent, sum(map(dollars, found)))
        self.allowance.spend(found, cost)
        trial.cost += cost
        trial.graded |= {graded.case.position: graded for graded in found}
        answered = sum(any(t.reply for t in graded.tries) for graded in trial.graded.values())
        if self.client.budget and trial.cost and answered:
            per_case = trial.cost / answered
            trial.affordable &= self.allowance.affords_test(
                per_case, self._hold(trial), is_original=trial is self.original
            )
        for model in trial.job.called:
            self.client.sender.endpoints.check(model)

    @property
    def _spent(self) -> float:
        return self.client.budget.spent if self.client.budget else 0

    def _hold(self, trial: Trial) -> float:
        """About the most that the budget sets aside for one call, which the last one needs free."""
        messages = trial.job.renderer.render(trial.job.bound(self.val[0]))
        holds = [0.0]
        for model in trial.job.called:
            if model.info.rates:
                prompt, token = model.info.rates.most(most_tokens(model, messages))
                holds.append(prompt + token * (model.settings.token_limit or typical_reply(model)))
        return max(holds)

    async def _evaluated(self, work: list[Work]) -> list[list[Graded]]:
        await self._scheduler.run(work)
        if cause := self.client.sender.endpoints.stopped:
            raise Stopped(cause)
        return [[self._heard.pop((w.info.id, case.position)) for case in w.cases] for w in work]

    async def ask_rewriter(self, question: str) -> str | None:
        model = self._plan.rewriter
        assert model
        self.allowance.keep_for_test()
        try:
            reply = await self.client.ask(model, [{"role": "user", "content": question}])
        except (ModelError, Stopped) as error:
            self.note(f"The rewriting ended, as {model.info.name} gave no reply: {error}")
            return None
        self.allowance.spend_on_rewriter(reply.cost)
        is_whole = not reply.error and reply.finish_reason != "length"
        return reply.text if is_whole else ""

    @property
    def candidates(self) -> list[Trial]:
        """Those that have been given a case, without the original."""
        return [t for t in self._trials.values() if t.graded and t is not self.original]

    def leader(self) -> Candidate:
        """The prompt with the greatest lead on the validation cases. Of equals, the first."""
        best, most, original = self.original, 0.0, self.original.on(self.val)
        for trial in self.candidates:
            ahead = lead(trial.on(self.val), original)
            if trial.affordable and ahead > most + 1e-9:
                best, most = trial, ahead
        return best.candidate

    def validation(self) -> list[Tried]:
        """The original, and each candidate that was scored on validation cases."""
        return [
            Tried(trial.info.label, len(trial.candidate.examples), len(shares), fmean(shares))
            for trial in (self.original, *self.candidates)
            if (shares := [g.share for g in trial.on(self.val) if g.share is not None])
        ]

    async def test(self, candidate: Candidate) -> list[list[Graded]]:
        """The original and a candidate on the test cases."""
        self.allowance.begin_test()
        cases, work = self._plan.split.test, []
        stored = type(self._cases)(cases)
        for trial in self.original, self.trial(candidate):
            info = replace(trial.info, label=f"{trial.info.label} (test)", n_cases=len(cases))
            work.append(Work(trial.job, self._writer.add(info, stored), cases))
        return await self._evaluated(work)

    def cost(self) -> float | None:
        """US dollars of this run and those that it continues; None if a price is not known."""
        self._writer.ledger.flush()
        runs, purposes = self.store.lineage(self._writer.run), ("subject", "judge", "user")
        if any(self.store.spent(run, purpose)[1] for run in runs for purpose in purposes):
            return None
        return self._writer.ledger.spent()
