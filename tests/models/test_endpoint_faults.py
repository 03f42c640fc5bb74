"""An application behind HTTP gets a hosted model's limits, retries, budget and secrecy."""

import asyncio
import os
import socket
import subprocess
import sys
import time
from collections import Counter

import pytest
from aiohttp import web

from tests.helpers.project import many
from tests.helpers.service import Service, define, everything_stored

ASKS = {"body": {"q": "<<x>>"}, "reply": "answer"}


@pytest.fixture
def service(project):
    with Service() as started:
        started.answer = echo
        define(project, {"url": started.url} | ASKS)
        yield started


def echo(heard):
    return {"answer": heard.json["q"]}


def test_nothing_is_lost_to_a_rate_limit(project, service):
    windows, served = Counter(), Counter()

    async def limited(heard):
        windows[window := int(time.monotonic() * 10)] += 1
        # A busy machine may never reach the rate, so some are refused in any case.
        if windows[window] > 15 or windows.total() % 50 == 0:
            return web.Response(status=429, headers={"Retry-After": "0.1"})
        await asyncio.sleep(0.01)
        served[heard.json["q"]] += 1
        return echo(heard)

    service.answer = limited
    many(project, 150, text=None)
    assert project("run").code == 0
    assert served == Counter(f"w{n}" for n in range(150))
    assert [row["output"] for row in project.rows()] == [f"w{n}" for n in range(150)]
    assert len(service.heard) > 150


@pytest.mark.parametrize(
    ("answer", "most", "message"),
    [
        (lambda heard: web.Response(status=401), 8, 'Check the token in "headers"'),
        (lambda heard: web.Response(status=403), 40, "HTTP 403"),
        (lambda heard: web.Response(status=404), 40, 'Check "url"'),
        (lambda heard: web.Response(status=429, headers={"Retry-After": "900"}), 8, "900 seconds"),
        (lambda heard: {"text": "hi"}, 40, '"reply" (answer) finds nothing'),
    ],
)
def test_it_is_stopped_when_asking_is_pointless(project, service, answer, most, message):
    service.answer = answer
    many(project, 300, text=None)
    ran = project("run")
    assert (ran.code, message in ran.text, "Stopped" in ran.text) == (3, True, True)
    assert len(service.heard) <= most


def test_one_cases_fault_stops_no_other(project, service):
    service.answer = lambda h: web.Response(status=404) if h.json["q"] == "w0" else echo(h)
    many(project, 30, text=None)
    assert project("run", "concurrency=1").code == 3
    assert Counter(row["status"] for row in project.rows()) == {"error": 1, "pass": 29}


def test_a_dead_endpoint(project):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        define(project, {"url": f"http://127.0.0.1:{reserved.getsockname()[1]}"} | ASKS)
        many(project, 300, text=None)
        ran = project("run")
    assert (ran.code, 'Check "url"' in ran.text, "Stopped app/bot" in ran.text) == (3, True, True)


@pytest.mark.parametrize(
    ("status", "at", "idempotent", "heard"),
    [
        (500, "one", None, ["a one", "b one", "b two"]),
        (500, "two", None, ["a one", "a two"]),
        ("slow", "two", None, ["a one", "a two"]),
        (503, "two", None, ["a one", "a two", "a two"]),
        (500, "two", True, ["a one", "a two", "a two"]),
        (500, "one", False, ["a one"]),
        (429, "one", False, ["a one", "a one", "a two"]),
    ],
)
def test_a_session_hears_no_message_twice(project, service, status, at, idempotent, heard):
    faults = [status]

    async def answer(request):
        if request.json["q"] != at or not faults:
            return echo(request)
        if faults.pop() == "slow":
            await asyncio.Event().wait()
        return web.Response(status=status)

    service.answer = answer
    body = {"q": "<<last_message>>", "id": "<<session>>"}
    definition = ASKS | {"url": service.url, "body": body, "idempotent": idempotent}
    define(project, definition, timeout=2)
    project.prompt(None, cases=[{"turns": ["one", "two"], "expected": "two"}])
    ran = project("run")
    letters = dict(zip(dict.fromkeys(h.json["id"] for h in service.heard), "ab", strict=False))
    assert [f"{letters[h.json['id']]} {h.json['q']}" for h in service.heard] == heard
    assert (ran.code, "not sent again" in ran.text) == ((0, False) if heard[2:] else (3, True))


def test_a_request_without_a_session_is_retried(project, service):
    service.answer = lambda h: web.Response(status=500) if len(service.heard) < 3 else echo(h)
    project.prompt(None)
    assert (project("run").code, len(service.heard)) == (0, 3)


def test_a_budget_holds(project, service):
    service.answer = lambda heard: echo(heard) | {"usd": 1}
    many(project, 20, text=None)
    assert "needs a price" in project("run", "budget=5").text
    service.heard.clear()
    assert project("run", "budget=5", "applications.bot.cost=usd").code == 3
    assert len(service.heard) == 5
    assert (project("run", "--resume", "budget=20").code, len(service.heard)) == (0, 20)


def test_no_secret_is_kept_and_a_new_one_changes_nothing(project, service):
    def set_secrets(ending):
        os.environ.update({name: name.lower() + ending for name in ("HEAD", "PART", "ASK", "PAY")})

    definition = {
        "url": service.url.replace("//", "//me:opensesame@") + "/${oc.env:PART}?k=${oc.env:ASK}",
        "headers": {"X-Mine": "${oc.env:HEAD}"},
        "body": {"q": "<<x>>", "tools": [{"a": "is ${oc.env:PAY}"}], "password": "swordfish"},
        "reply": "answer",
    }
    service.answer = lambda h: (
        echo(h) if h.json["q"] == "w0" else web.Response(status=400, text=repr(h[1:5:3]))
    )
    define(project, definition)
    many(project, 2, text=None)
    set_secrets("marmalade")
    ran = project("run", "applications.bot.headers.X-Token=blackbird")
    assert service.heard[0].headers["X-Mine"] == "headmarmalade"
    assert service.heard[0].headers["Authorization"].startswith("Basic ")
    kept = ran.text + everything_stored(project)
    assert "HTTP 400" in kept
    assert [w for w in ("marmalade", "opensesame", "swordfish", "blackbird") if w in kept] == []
    set_secrets("gooseberry")
    service.answer = echo
    resumed = project("run", "--resume", "applications.bot.headers.X-Token=nightjar")
    assert (resumed.code, len(service.heard)) == (0, 3)


@pytest.mark.parametrize(
    "edit", [{"url": "?v=2"}, {"headers": {"X-Mode": "terse"}}, {"body": {"q": "<<x>>", "k": 3}}]
)
def test_an_edit_is_noticed(project, service, edit):
    def edited(keys):
        definition = ASKS | {"url": "?v=1", "headers": {"X-Mode": "wordy"}} | keys
        define(project, definition | {"url": service.url + definition["url"]})

    project.prompt(None)
    edited({})
    assert project("run").code == 0
    edited(edit)
    assert "cannot be resumed" in project("run", "--resume").text
    project("run")
    compared = project("compare").text
    assert "The application's definition or code changed." in compared
    assert ("application.body" in compared) == ("body" in edit)


def test_other_applications_play_no_part(project, service):
    project.prompt(None)
    assert project("run").code == 0
    other = {"url": service.url, "headers": {"A": "${oc.env:UNSET_TOKEN}"}, "body": "<<y>>"}
    applications = {"bot": {"url": service.url} | ASKS, "other": other}
    project.settings(model="app/bot", applications=applications)
    assert (project("run", "--resume").code, len(service.heard)) == (0, 1)
    assert "UNSET_TOKEN" in project("run", "model=app/other").text
    assert (project("rescore").code, len(service.heard)) == (0, 1)


def test_under_pytest(project, service):
    many(project, 3, text=None)
    command = [sys.executable, "-m", "pytest", "-q", "--llmeval"]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert ("3 passed" in ran.stdout, len(service.heard)) == (True, 3), ran.stdout + ran.stderr
