"""The user's own code in the projects that the benchmarks time."""

import json

import llmeval


def app(call):
    return call.input["expected"]


async def app_async(call):
    return call.input["expected"]


def adder(call):
    return str(call.input["a"] + call.input["b"])


def asking(call):
    return llmeval.ask(call.prompt, model="gpt-6-luna").text


def chooser(call):
    return f"Since {call.input['ticket']}, the answer is (B)."


def calculator(call):
    return rf"So \boxed{{\frac{{{2 * call.case.position}x}}{{2}}}}."


def structured(call):
    return json.dumps({"answer": call.input["expected"], "words": call.input["ticket"].split()})


def retriever(call):
    found = [{"id": word, "text": word * 50} for word in call.input["ticket"].split()]
    return llmeval.Reply(call.input["expected"], context=found)


def tool_user(call):
    words = call.input["ticket"].split()
    steps = [llmeval.Step("tool", name="look_up", arguments={"word": word}) for word in words]
    return llmeval.Reply(call.input["expected"], steps=steps)


def traced(call):
    from opentelemetry import trace

    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look_up"}
    with trace.get_tracer("mine").start_as_current_span("look_up", attributes=attributes):
        return call.input["expected"]


def embed(text):
    return [text.count(chr(code)) + 1 for code in range(32, 288)]


def same(sample):
    return sample.response == sample.expected


async def same_async(sample):
    return sample.response == sample.expected


def heavy(sample):
    return sum(n * n for n in range(3_000_000)) > 0
