"""An application's OpenTelemetry spans become the steps of the try that caused them."""

import asyncio
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import propagate, trace
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import llmeval
from llmeval import Reply, Step, Usage
from tests.helpers.isolation import isolated
from tests.helpers.project import many
from tests.helpers.spans import AGENT, chat, documents, inference, tool

NO_DELETE = {"not": {"tool_calls": ["delete"]}}
A_DOLLAR_A_TOKEN = {"input": 0, "output": 1e6}
PRICES = {"openai/m": A_DOLLAR_A_TOKEN, "openai/a": A_DOLLAR_A_TOKEN}


@pytest.fixture(params=["own provider", "sampled out", "no provider"])
def tracer(request, project):
    if request.param == "no provider":
        return trace.get_tracer("app")
    sampler = sampling.ALWAYS_OFF if request.param == "sampled out" else None
    return TracerProvider(sampler).get_tracer("app")


def emit(tracer, *spans, context=None):
    for attributes in spans:
        span = tracer.start_span("span", context)
        span.set_attributes(attributes)
        span.end()


def agent(tracer):
    return tracer.start_as_current_span("agent", attributes=AGENT)


def run(application, count=1, metrics=(), **settings):
    """Each try's sample, and the statuses of a ban and of a generous limit on cost."""
    samples = {}

    def keep(sample):
        samples[sample.input["n"]] = sample
        return True

    results = llmeval.run_experiment(
        models={"app": application},
        prompts="<<n>>",
        dataset=[{"n": n} for n in range(count)],
        metrics=[NO_DELETE, {"max_cost": 100}, keep, *metrics],
        **{"n_tries": 1, "prices": PRICES, "judge_model": "openai/a"} | settings,
    )
    statuses = {tuple(score.status for score in r.scores.values())[:2] for r in results}
    return [samples[n] for n in range(count)], statuses


@pytest.mark.parametrize("style", ["sync", "async", "stream", "async stream"])
def test_each_concurrent_try_gets_its_own_steps(tracer, style):
    count = 12
    threads, tasks = threading.Barrier(count, timeout=30), asyncio.Barrier(count)

    def work(n):
        emit(tracer, inference("RETRIEVER") | documents(f"d{n}"), chat("", ("c", "echo", {"n": n})))
        yield
        emit(tracer, tool("echo", {"n": n}, f"r{n}", "c"), chat(f"a{n}", tokens=(10, n)))

    def stream(call):
        with agent(tracer):
            for _ in work(call.input["n"]):
                threads.wait()
            yield f"a{call.input['n']}"

    async def async_stream(call):
        with agent(tracer):
            for _ in work(call.input["n"]):
                await tasks.wait()
            yield f"a{call.input['n']}"

    async def whole(call):
        return "".join([piece async for piece in async_stream(call)])

    styles = {"sync": lambda call: "".join(stream(call)), "async": whole}
    styles |= {"stream": stream, "async stream": async_stream}
    samples, statuses = run(styles[style], count, concurrency=count)
    assert statuses == {("pass", "pass")}
    for n, sample in enumerate(samples):
        assert [step.kind for step in sample.steps] == ["retrieval", "model", "tool", "model"]
        assert (sample.steps[2].arguments, sample.steps[2].result) == ({"n": n}, f"r{n}")
        assert (sample.reply.usage, sample.reply.cost) == (Usage(20, 1 + n), 1 + n)
        assert sample.context == [{"id": f"d{n}"}] and type(sample.reply) is Reply


def test_a_tools_error_and_many_documents_are_kept(tracer):
    ids = [f"d{n}" for n in range(200)]  # more attributes than a provider keeps

    def application(call):
        emit(tracer, documents(*ids) | inference("RETRIEVER") | {"odd": object()})
        with pytest.raises(OSError), tracer.start_as_current_span("t", attributes=tool("delete")):
            raise OSError("locked")
        return "Sorry."

    [sample], statuses = run(application)
    assert [document["id"] for document in sample.context] == ids
    assert sample.steps[1].error == "OSError: locked"
    assert statuses == {("fail", "error")}  # its model calls are not traced


def test_the_users_sampler_and_exporter_see_no_difference(project):
    exporter, headers = InMemorySpanExporter(), []
    kept, dropped = TracerProvider(), TracerProvider(sampling.ALWAYS_OFF)
    for provider in kept, dropped:
        provider.add_span_processor(SimpleSpanProcessor(exporter))

    def application(call):
        for provider in kept, dropped, trace.get_tracer_provider():
            with agent(provider.get_tracer("app")):
                emit(provider.get_tracer("app"), chat("Hi."))
                propagate.inject(carrier := {})
                headers.append("traceparent" in carrier and int(carrier["traceparent"][-2:]) % 2)
        return "Hi."

    [sample], _ = run(application)
    assert len(sample.steps) == 3
    assert [dict(span.attributes) for span in exporter.get_finished_spans()] == [chat("Hi."), AGENT]
    assert [str(header) for header in headers] == ["1", "0", "False"]
    assert not dropped.get_tracer("app").start_span("after the run").is_recording()


@pytest.mark.parametrize("attributes", [{}, tool("pay"), AGENT])
def test_an_open_span_leaves_steps_and_cost_unknown(tracer, attributes):
    def application(call):
        with agent(tracer):
            emit(tracer, chat("Hi."))
            tracer.start_span("open", attributes=attributes)
        return "Hi."

    assert run(application)[1] == {("error", "error")}


@pytest.mark.parametrize(
    ("attributes", "with_parent", "statuses"),
    [
        (tool("delete"), False, ("error", "error")),
        (chat("Hm."), False, ("error", "error")),
        (tool("delete"), True, ("fail", "pass")),
        ({"db.system": "sqlite"}, False, ("pass", "pass")),
    ],
)
def test_a_span_in_a_thread_without_the_context(tracer, attributes, with_parent, statuses):
    def application(call):
        with agent(tracer) as span, ThreadPoolExecutor() as pool:
            parent = trace.set_span_in_context(span) if with_parent else None
            pool.submit(emit, tracer, attributes, context=parent).result()
            emit(tracer, chat("Hi."))
        return "Hi."

    assert run(application, 4, concurrency=4)[1] == {statuses}


def test_a_metrics_spans_cast_no_doubt_on_a_try_at_work(tracer):
    started, scored = threading.Event(), threading.Event()

    def application(call):
        with agent(tracer):
            emit(tracer, chat("Hi."))
        if call.input["n"]:
            started.set()
        assert (scored if call.input["n"] else started).wait(30)
        return "Hi."

    def traced_metric(sample):
        emit(tracer, tool("delete"), chat("Good."))
        scored.set()
        return True

    assert run(application, 2, [traced_metric], concurrency=2)[1] == {("pass", "pass")}


EMBEDDING = {"gen_ai.operation.name": "embeddings", "gen_ai.request.model": "e"}


@pytest.mark.parametrize(
    ("attributes", "cost"),
    [
        (chat(tokens=(10, 3)), 4),
        (chat(tokens=(1000, 1000), model="gpt-4o"), 1.0125),
        (chat(tokens=(10, 3)) | {"gen_ai.response.model": "gpt-4o"}, 4),
        (chat(model="unheard-of") | {"llm.cost.total": 0.5}, 1.5),
        (chat(model="unheard-of"), None),
        (chat(tokens=()), None),
        (chat(tokens=(0, 0)), None),
        (chat(tokens=(10, -5)), None),
        (EMBEDDING | {"gen_ai.usage.input_tokens": 2}, 3),
        (EMBEDDING, None),
    ],
)
def test_a_models_spans_alone_give_the_cost_but_not_the_tools(project, attributes, cost):
    def application(call):
        emit(trace.get_tracer("sdk"), attributes, chat("Hi."))
        return "Hi."

    [sample], statuses = run(application, prices=PRICES | {"e": {"input": 1e6, "output": 0}})
    assert sample.reply.cost == pytest.approx(cost)
    assert statuses == {("error", "error" if cost is None else "pass")}


def test_calls_through_llmeval_are_counted_once_and_in_order(tracer):
    def application(call):
        with agent(tracer):
            emit(tracer, chat("ok"))
            llmeval.ask("SAY ok")
            emit(tracer, tool("echo"))
            with tracer.start_as_current_span("wrapper", attributes=chat("ok", tokens=())):
                return llmeval.ask("SAY ok")

    [sample], statuses = run(application)
    assert [step.name for step in sample.steps] == ["m", "openai/a", "echo", "openai/a"]
    assert (sample.reply.cost, statuses) == (3, {("pass", "pass")})


@pytest.mark.parametrize(
    ("reply", "names", "cost"),
    [
        (Reply("Hi.", steps=[Step("tool", "mine")]), ["mine"], 1),
        (Reply("Hi.", steps=[]), [], 1),
        (Reply("Hi.", steps=[Step("model", "mine", cost=7)]), ["mine"], 7),
        (Reply("Hi.", cost=7), ["echo", "m"], 7),
        (Reply("Hi.", usage=Usage(10, 1)), ["echo", "m"], 1),
        (Reply("Hi.", usage=Usage(900, 90)), ["echo", "m"], None),
        (Reply("Hi.", tool_calls=[]), ["echo", "m"], 1),
    ],
)
def test_what_the_application_reports_wins(project, reply, names, cost):
    def application(call):
        emit(trace.get_tracer("app"), tool("echo"), chat("Hi."))
        return reply

    [sample], _ = run(application)
    assert ([step.name for step in sample.steps], sample.reply.cost) == (names, cost)


APPLICATION = f"""
import functools

@functools.cache
def set_up():
    from opentelemetry import trace
    tracer = trace.get_tracer("app")
    if WITH_PROVIDER:
        from opentelemetry.sdk.trace import TracerProvider, export
        exporter = export.ConsoleSpanExporter(
            out=open("exported.log", "a"), formatter=lambda span: span.name + "\\n"
        )
        trace.set_tracer_provider(provider := TracerProvider())
        provider.add_span_processor(export.SimpleSpanProcessor(exporter))
    return tracer

def answer(call):
    with set_up().start_as_current_span("agent", attributes={AGENT}):
        set_up().start_span("tool", attributes={tool("echo")}).end()
        set_up().start_span("chat", attributes={chat("Hi.")}).end()
    return "Hi."
"""


def traced_project(project, with_provider, ending=""):
    project.write("app.py", f"WITH_PROVIDER = {with_provider}{APPLICATION}{ending}")
    project.settings(model="python/app.py:answer", prices=PRICES, concurrency=1)
    many(project, 3, metrics=[{"tool_calls": ["echo"]}, {"max_cost": 1}])


@pytest.mark.parametrize("with_provider", [True, False])
@pytest.mark.parametrize("ending", ["set_up()", ""], ids=["at import", "in the first call"])
def test_a_global_provider_may_come_at_any_time_or_never(project, with_provider, ending):
    traced_project(project, with_provider, ending)
    ran = project.process("run", "budget=10")
    assert ran.code == 0 and "$3.00" in ran.text and "provider" not in ran.text.lower(), ran.text
    if with_provider:
        assert (project.root / "exported.log").read_text().split() == ["tool", "chat", "agent"] * 3


def test_on_a_ray_worker(project):
    pytest.importorskip("ray")
    if not (prefix := isolated()):
        pytest.skip("this system cannot make a network namespace")
    traced_project(project, with_provider=False)
    command = [*prefix, sys.executable, "-m", "llmeval", "run", "engine=ray"]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert [row["cost"] for row in project.rows()] == [1, 1, 1]


def test_opentelemetry_is_not_imported_for_an_application_that_does_not(project):
    program = (
        "import json, sys, llmeval\n"
        "llmeval.run_experiment(models=lambda call: 'Hi.', prompts='Hi.', dataset=[{}])\n"
        "print(json.dumps([name for name in sys.modules if 'opentelemetry' in name]))"
    )
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert json.loads(ran.stdout) == []


@pytest.mark.parametrize(
    ("attributes", "status"),
    [
        (chat(tokens=(10, 0)), "pass"),
        (chat(model="unheard-of"), "error"),
        (EMBEDDING | {"llm.cost.total": 5.0}, "fail"),
    ],
)
def test_an_early_turns_cost_is_its_whole_cost(project, attributes, status):
    def application(call):
        emit(trace.get_tracer("sdk"), attributes, chat("Hi."))
        return "Hi."

    turns = [{"user": "one", "metrics": [{"max_cost": 2}]}, "two"]
    [result] = llmeval.run_experiment(
        models=application,
        prompts="Hello",
        dataset=[{"input": {}, "turns": turns}],
        n_tries=1,
        prices=PRICES,
    )
    assert [score.status for score in result.scores.values()] == [status]
