"""What a traced application has spent is recorded though its try never ends."""

import signal

import pytest

from tests.helpers.project import until
from tests.helpers.spans import chat

APP = """
import asyncio, pathlib, threading
from opentelemetry.sdk.trace import TracerProvider

tracer = TracerProvider().get_tracer("app")

def spend():
    for _ in range(2):
        tracer.start_span("chat", attributes={chat}).end()
    if {left_open}:
        tracer.start_span("chat", attributes={{"gen_ai.operation.name": "chat"}})
    pathlib.Path("spent").touch()

def in_a_thread(call):
    spend()
    while True:
        threading.Event().wait(0.1)

async def on_a_loop(call):
    spend()
    await asyncio.Event().wait()
"""


@pytest.mark.parametrize(("function", "left_open"), [("in_a_thread", True), ("on_a_loop", False)])
def test_an_interrupt_keeps_the_cost_of_the_finished_spans(project, function, left_open):
    project.write("app.py", APP.format(chat=chat("a"), left_open=left_open))
    prices = {"openai/m": {"input": 0, "output": 1e6}}
    project.prompt(model=f"python/app.py:{function}", prices=prices, timeout=600)
    process = project.spawn("run")
    try:
        until((project.root / "spent").exists)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == 130
    assert "$2.00" in project("report").text
