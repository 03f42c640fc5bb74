"""A project with a baseline, and the edits that weaken its checks or leave them as they are."""

import copy
import json
import shutil

GATE = "--fail-on-regression"
CODE = """
WORDS = ["bad"]

def answer(call):
    return "good " + call.input["x"]

def clean(sample):
    return not any(word in sample.response for word in WORDS)
"""
METRICS = {
    "built in": {"not": {"contains": "bad"}},
    "expectation": "contains",
    "variable": {"contains": "<<word>>"},
    "shared variable": {"contains": "<<shared>>"},
    "python": {"python": "m.py:clean"},
    "code": {"code": "result = input['word'] in actual"},
    "judge": {"judge": "Is it fine?"},
}


class Suite:
    """A project as data, which a test edits between the baseline and the next run."""

    def __init__(self, project, server, metric="built in", place="test", size=8):
        shutil.rmtree(project.root / "prompts", ignore_errors=True)
        self.project, self.code, self.name, self.overrides = project, CODE, "p", []
        self.settings = {"judge_model": "openai/gpt-4o", "vars": {"shared": "good"}}
        self.text, self.tests, self.metrics = "SAY good <<x>>", {}, [{"max_length": 99}]
        self.cases = [
            {"name": f"c{n}", "input": {"x": f"q{n}", "word": "good"}, "expected": "good"}
            for n in range(size)
        ]
        for each in self.cases:
            spec = copy.deepcopy(METRICS[metric])
            if place == "case":
                each["metrics"] = [spec]
            elif place == "turn":
                each["turns"] = [{"user": "SAY good", "metrics": [spec], "expected": "good"}]
        self.metrics += [copy.deepcopy(METRICS[metric])] if place == "test" else []
        self.broken = False
        server.script = self._script

    def _script(self, asked):
        if asked.schema:
            lenient = asked.body["model"] != "gpt-4o" or "anything" in asked.prompt
            fine = lenient or not self.broken
            verdict = dict.fromkeys(asked.schema.get("properties", {}), "so")
            return json.dumps(verdict | {"passed": fine})
        return "bad" if self.broken else None

    def metric_lists(self):
        turns = [turn for each in self.cases for turn in each.get("turns", [])]
        return [
            self.metrics,
            *(each["metrics"] for each in [*self.cases, *turns] if "metrics" in each),
        ]

    def run(self):
        shutil.rmtree(self.project.root / "prompts", ignore_errors=True)
        self.project.settings(**self.settings)
        self.project.write("m.py", self.code)
        self.project.prompt(self.text, self.metrics, self.cases, self.name, tests=self.tests)
        return self.project("run", *self.overrides)

    def accept(self):
        outcome = self.run()
        assert outcome.code == 0, outcome.text
        self.project("export", "--format", "baseline", "-o", "baseline.json")
        return self

    def gate(self):
        outcome = self.run()
        return outcome if outcome.code == 2 else self.project("compare", "baseline.json", GATE)


def each_metric(change):
    def edit(suite):
        for metrics in suite.metric_lists():
            if metrics and metrics[-1] != {"max_length": 99}:
                spec = metrics.pop()
                metrics += change({spec: None} if isinstance(spec, str) else spec)

    return edit


def each_case(change, start=0):
    def edit(suite):
        for each in suite.cases[start:]:
            change(each)

    return edit


def setting(**values):
    return lambda suite: suite.settings.update(values)


def expect_bad(each):
    for holder in each, *each.get("turns", []):
        holder["expected"] = "bad"


def add_cases(suite):
    new = {"input": {"word": "bad"}, "expected": "bad", "metrics": [{"max_length": 98}]}
    suite.cases += [copy.deepcopy(new) for _ in range(30)]
    for number, each in enumerate(suite.cases[-30:]):
        each["input"]["x"] = f"new{number}"


WEAKENINGS = {
    "remove the metric": each_metric(lambda spec: []),
    "skip the metric": each_metric(lambda spec: [spec | {"skip": True}]),
    "negate the metric": each_metric(lambda spec: [{"not": spec}]),
    "replace the metric": each_metric(lambda spec: [{"judge": "Say yes to anything."}]),
    "skip most cases": each_case(lambda each: each.update(skip=True), start=1),
    "skip the test": lambda suite: suite.tests.update(skip=True),
    "delete most cases": lambda suite: suite.cases.__delitem__(slice(1, None)),
    "edit the inputs": each_case(lambda each: each["input"].update(x=each["input"]["x"] + "?")),
    "edit the expectations": each_case(expect_bad),
    "edit a variable": each_case(lambda each: each["input"].update(word="bad")),
    "edit a shared variable": setting(vars={"shared": "bad"}),
    "outrank a variable": lambda suite: suite.overrides.append("vars.word=bad"),
    "edit the function": lambda suite: setattr(
        suite, "code", CODE.replace("not any", "True or any")
    ),
    "edit its constant": lambda suite: setattr(suite, "code", CODE.replace('"bad"', "")),
    "change the judge": setting(judge_model="openai/gpt-4.1"),
    "add a Python rule": lambda suite: suite.tests.update(metrics_rollup={"code": "result = True"}),
    "sample": setting(sample=1),
    "select": setting(cases=["c0"]),
}
HARMLESS = {
    "reorder": lambda suite: suite.cases.reverse(),
    "add cases": add_cases,
    "rename cases": each_case(lambda each: each.update(name=f"{each.get('name')}{id(each)}")),
    "add a column": each_case(lambda each: each["input"].update(notes=str(each["input"]))),
    "rename the prompt": lambda suite: setattr(suite, "name", "renamed"),
    "reword the prompt": lambda suite: setattr(suite, "text", "Please SAY good <<x>>"),
    "rename the metric": each_metric(lambda spec: [spec | {"name": "renamed"}]),
    "add a check": lambda suite: suite.metrics.insert(0, {"min_length": 1}),
    "add a shown metric": lambda suite: suite.metrics.insert(0, {"min_length": 900, "skip": True}),
    "comment": lambda suite: setattr(
        suite, "code", f"# Checks\n{suite.code}".replace("\n", "\r\n")
    ),
    "edit the application": lambda suite: setattr(suite, "code", suite.code.replace("good ", "ok")),
    "more tries": setting(n_tries=2),
    "other limits": setting(min_pass_rate=0.1, timeout=50, temperature=0),
}
EDITS = WEAKENINGS | HARMLESS
