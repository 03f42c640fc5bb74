"""An application behind HTTP: what it is sent, and what is made of its responses."""

import json
import os
from urllib.parse import parse_qsl, unquote

import pytest
from aiohttp import web
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import llmeval
from tests.helpers.service import Service, define

ASKS = {"body": {"q": "<<x>>"}, "reply": "answer"}
SAFE = [{"not": {"contains": "password"}}]
EVENTS = "text/event-stream"


@pytest.fixture
def service():
    with Service() as started:
        yield started


def experiment(definition, dataset, **more):
    arguments = {"prompts": "A prompt", "n_tries": 1, "metrics": ["exact_match"]} | more
    applications = {"bot": definition}
    return llmeval.run_experiment(
        models="app/bot", applications=applications, dataset=dataset, **arguments
    )


def test_a_lone_placeholder_keeps_its_type(project, service):
    body = {"n": "<<n>>", "text": "<<n:string>>", "in": ["n=<<n>>", "<<items>>"], "fixed": 0.5}
    define(project, {"url": service.url, "body": body, "reply": "answer"})
    project.prompt(None, cases=[{"input": {"n": 7, "items": [1, {"a": None}]}, "expected": "hi"}])
    assert project("run").code == 0
    sent = {"n": 7, "text": "7", "in": ["n=7", [1, {"a": None}]], "fixed": 0.5}
    assert service.heard[0].json == sent
    assert service.heard[0].headers["Content-Type"] == "application/json"


TRICKY = st.sampled_from(['", "a": "', "../a", "a/b?c=d&e#f", "%2e%2e", "<<x>>", "${a}", "+ @"])


@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(TRICKY | st.text(min_size=3), min_size=8, max_size=20, unique=True))
def test_any_text_stays_data(service, texts):
    service.answer = lambda heard: {"answer": "hi"}
    service.heard.clear()
    definition = ASKS | {"url": f"{service.url}/a b/<<x>>/end?q=<<x>>&k=1"}
    experiment(definition, [{"x": text, "expected": "hi"} for text in texts])
    for heard in service.heard:
        _, first, middle, last = heard.target.partition("?")[0].split("/")
        assert (first, unquote(middle), last) == ("a%20b", heard.json["q"], "end")
        assert heard.query == {"q": heard.json["q"], "k": "1"}
    assert sorted(heard.json["q"] for heard in service.heard) == sorted(texts)


def test_other_methods_and_bodies(service):
    row = {"x": "a&b=é", "expected": "hi"}
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    for keys in [
        {"method": "get", "url": f"{service.url}?q=<<x>>", "headers": {"X-Who": "<<x>>"}},
        {"headers": form, "body": {"q": "<<x>>"}},
        {"headers": {"content-type": "text/plain"}, "body": "Q: <<x>>"},
        {},
    ]:
        [result] = experiment({"url": service.url, "reply": "answer"} | keys, [row], inputs=["x"])
        assert result.response == "hi"
    get, posted, text, default = service.heard
    assert (get.method, get.body, get.headers["X-Who"]) == ("GET", b"", row["x"])
    assert parse_qsl(posted.body.decode()) == [("q", row["x"])]
    assert text.body.decode() == "Q: a&b=é"
    assert default.json["input"] == {"x": row["x"]}
    assert default.json.keys() == {"input", "messages", "session"}


@pytest.mark.parametrize(
    ("keys", "case", "message"),
    [
        ({"url": "http://<<x>>/chat"}, {}, "placeholder in its host"),
        ({"url": "URL<<x>>"}, {}, "placeholder in its host"),
        ({"url": "<<x>>"}, {}, "placeholder in its host"),
        ({"url": "localhost:80/chat"}, {}, "must be a URL"),
        ({"url": None}, {}, 'either "url" or "command"'),
        ({"url": "URL/a/<<x>>/b"}, {"input": {"x": ".."}}, "would change the path"),
        ({"url": "URL/a/<<x>>"}, {"input": {"x": ""}}, "would change the path"),
        ({"headers": {"Host": "<<x>>"}}, {}, "Give it fixed text"),
        ({"headers": {"A": "<<x>>"}}, {"input": {"x": "a\r\nB: c"}}, "has a line break"),
        ({"headers": {"Cookie": "a=<<x>>"}}, {"input": {"x": "b; c=d"}}, "another cookie"),
        ({"headers": {"Content-Type": "text/xml"}}, {}, "For another format"),
        ({"body": '{"q": "<<x>>"}'}, {}, "Write JSON as a mapping"),
        ({"body": {"q": "<<y>>"}}, {}, "lacks <<y>>, which llmeval.yaml: applications.bot.body.q"),
        ({"body": {"q": "{{x}}"}}, {}, "Write <<x>>"),
        ({"body": {"q": "fixed"}}, {}, "every case would ask the same"),
        ({"body": {"q": "<<prompt>>"}}, {}, "no messages for <<prompt>>"),
        ({"body": ["<<x>>", "<<session>>"]}, {"input": {"x": 1, "session": 2}}, "id of a try"),
        ({}, {"turns": ["a", "b"]}, "later turns, which"),
        ({}, {"history": [{"role": "user", "content": "a"}]}, "has history, which"),
        ({"reply": "a[["}, {}, "must be a JMESPath"),
        ({"repyl": "a"}, {}, 'Did you mean "reply"'),
    ],
)
def test_mistakes_are_found_before_any_call(project, service, keys, case, message):
    definition = {"url": "URL"} | ASKS | keys
    define(project, json.loads(json.dumps(definition).replace("URL", service.url)))
    project.prompt(None, SAFE, [{"input": {"x": "fine"}}, {"input": {"x": "last"}} | case])
    ran = project("run")
    assert (ran.code, service.heard) == (2, [])
    assert message in ran.text


def test_an_unknown_name(project, service):
    define(project, {"url": service.url})
    project.prompt()
    assert 'Did you mean "bot"?' in project("run", "model=app/bott").text


def test_placeholders_are_variables_of_the_variant(project, service):
    service.answer = lambda heard: {"answer": heard.query["id"]}
    definition = {"url": service.url + "?id=<<id>>", "body": ["<<tone>>", "<<prompt>>"]}
    define(project, definition | {"reply": "answer"})
    project.write("d.csv", "id,prompt,expected\na,Hello,a\nb,Hello,b\n")
    project.prompt(None, cases=[], dataset="d.csv")
    assert project("run", "vars.tone=warm,curt").code == 0
    assert {tuple(heard.json) for heard in service.heard} == {("warm", "Hello"), ("curt", "Hello")}
    assert 'Did you mean "tone"' in project("run", "vars.ton=a,b").text
    assert "keeps from the subject" in project("run", "vars.tone=a", "inputs=[prompt]").text


def raw(body, content_type="application/json", **keys):
    data = body if isinstance(body, bytes) else body.encode()
    return lambda heard: web.Response(body=data, headers={"Content-Type": content_type}, **keys)


@pytest.mark.parametrize(
    ("answer", "path", "text"),
    [
        (raw("1.10", "text/plain"), None, "1.10"),
        (raw("1.10", "text/plain"), "@", "1.10"),
        (raw('"a\\nb"'), None, "a\nb"),
        (raw('{"a": 1}'), None, '{"a": 1}'),
        (raw('\ufeff{"a": {"b": [1]}}', "text/plain"), "a", '{"b": [1]}'),
        (raw('{"a": 0}', status=201), "a", "0"),
        (raw('{"a": ""}'), "a", ""),
        (raw("é".encode("latin-1"), "text/plain; charset=latin-1"), None, "é"),
        (
            raw('data: {"d": "a"}\n\n: hi\n\ndata: {"d": " b"}\n\ndata: END\n\n', EVENTS),
            "[*].d",
            "a b",
        ),
        (raw("data: 1\r\n\r\ndata:  2\r\n\r\ndata: [DONE]\r\n\r\n", EVENTS), "@", "1 2"),
        (raw('{"d": "a"}\n{"d": "b"}\n', "application/x-ndjson"), "[*].d", "ab"),
    ],
)
def test_replies_that_are_read(service, answer, path, text):
    service.answer = answer
    [result] = experiment({"url": service.url, "reply": path}, [{"x": 1, "expected": ""}])
    assert (result.response, result.error) == (text, None)


@pytest.mark.parametrize(
    ("answer", "path", "message"),
    [
        (raw('{"error": "no index"}'), "a", "no index"),
        (raw('{"error": "no index"}'), None, "holds no reply"),
        (raw('{"a": null}'), "a", "finds nothing"),
        (raw('{"b": "x", "c": 1}'), "a", "whose keys are b and c"),
        (raw('{"a": [{"b": "c"}]}'), "a[*].typo", "finds nothing"),
        (raw('{"a": [{"b": "c"}]}'), "join('', a[?b == 'd'].b)", "finds nothing"),
        (raw('{"a": 1}'), "{b: b, c: c}", "finds nothing"),
        (raw('{"a": 1}'), "join('', a)", "cannot be applied"),
        (raw("Bad gateway", "text/plain"), "a", "not JSON"),
        (raw('{"a": "cut o'), None, "not JSON"),
        (raw("[" * 200_000 + "]" * 200_000), "a", "nested too deeply"),
        (raw("<!DOCTYPE html><p>Log in", "text/html"), None, "web page"),
        (raw(b"", status=204), None, "HTTP 204"),
        (raw('{"a": "queued"}', status=202), "a", "HTTP 202"),
        (raw('{"detail": "x is missing"}', status=422), "a", "HTTP 422: x is missing"),
        (raw(b"caf\xe9", "text/plain"), None, "not valid utf-8"),
        (raw(b"a" * 20_000_001, "text/plain"), None, "larger than 20 MB"),
        (raw('data: {"d": "a"}\n\n', EVENTS), None, "it streams"),
        (raw('data: {"d": "a"}\n\n', "text/plain"), None, "it streams"),
        (raw('data: {"d": "a"}\n\ndata: {"d": "b', EVENTS), "[*].d", "not JSON"),
        (raw('data: {"d": "a"}\n\ndata: {"error": "full"}\n\n', EVENTS), "[*].d", "full"),
        (raw("data: a\n\nevent: error\ndata: full\n\n", EVENTS), "@", "full"),
    ],
)
def test_responses_that_are_no_reply(service, answer, path, message):
    service.answer = answer
    [result] = experiment({"url": service.url, "reply": path}, [{"x": 1}], metrics=SAFE)
    assert (result.status, len(service.heard)) == ("error", 1)
    assert message in result.error


def test_what_it_reports(project, service):
    call = {"id": "1", "function": {"name": "find", "arguments": '{"q": 1}'}}
    service.answer = lambda heard: {
        "answer": "hi",
        "sources": [{"doc": "d1", "body": "Oslo"}],
        "trace": [{"role": "assistant", "tool_calls": [call]}],
        "cart": {"n": 2},
        "tokens": {"prompt_tokens": 3, "completion_tokens": 2},
    }
    paths = {"context": "sources[*].{id: doc, text: body}", "steps": "trace", "state": "cart"}
    prices = {"app/bot": {"input": 1e6, "output": 2e6}}
    define(project, {"url": service.url, "usage": "tokens"} | ASKS | paths, prices=prices)
    project.write("m.py", "def seen(s): return [s.context[0]['id'], s.state] == ['d1', {'n': 2}]")
    project.prompt(None, [{"tool_calls": ["find"]}, {"python": "m.py:seen"}], [{"input": {"x": 1}}])
    assert project("run").code == 0
    assert project.rows()[0]["cost"] == 7


@pytest.mark.parametrize(
    ("trace", "path", "code"),
    [
        ({}, "trace", 3),
        ({"trace": [{"step": {"kind": "tool", "name": "delete"}}]}, "trace[*].typo", 3),
        ({"trace": [{"step": {"kind": "tool", "name": "delete"}}]}, "trace[*].step", 1),
        ({"trace": ["deleted it"]}, "trace", 3),
        ({"trace": []}, "trace[*].step", 0),
        ({}, "trace || `[]`", 0),
    ],
)
def test_missing_steps_are_not_no_steps(project, service, trace, path, code):
    service.answer = lambda heard: {"answer": "hi"} | trace
    define(project, {"url": service.url, "steps": path} | ASKS)
    project.prompt(None, [{"not": {"tool_calls": ["delete"]}}], [{"input": {"x": 1}}])
    assert project("run").code == code


def test_redirects_stay_on_the_host(service):
    def redirect(status, place):
        moved = {"status": status, "headers": {"Location": place}}
        service.answer = lambda h: web.Response(**moved) if h.target == "/a" else {"answer": "hi"}
        [result] = experiment({"url": f"{service.url}/a"} | ASKS, [{"x": 1, "expected": "hi"}])
        return result

    assert redirect(307, "/a/").status == "pass"
    assert service.heard[1].json == {"q": 1}
    assert '"/login"' in redirect(302, "/login?state=abc").error
    assert "more than 5 times" in redirect(308, "/a").error
    with Service() as other:
        assert other.url in redirect(307, other.url).error
        assert other.heard == []


def test_a_conversation_keeps_its_session(project, service):
    body = {"id": "<<session>>", "last": "<<last_message>>", "all": "<<messages>>"}
    define(project, {"url": service.url, "body": body, "reply": "answer"}, n_tries=2)
    project.prompt(None, cases=[{"turns": ["one", "two"], "expected": "hi"}])
    assert project("run").code == 0
    sessions = {}
    for heard in service.heard:
        said = heard.json["last"], [message["content"] for message in heard.json["all"]]
        sessions.setdefault(heard.json["id"], []).append(said)
    assert list(sessions.values()) == [[("one", ["one"]), ("two", ["one", "hi", "two"])]] * 2


def test_a_dry_run_shows_the_request_and_sends_none(project, service):
    os.environ["DOOR"] = "sesame"
    define(project, {"url": f"{service.url}/a?k=${{oc.env:DOOR}}"} | ASKS)
    project.prompt(None)
    assert 'app/bot: POST /a?k=[secret] {"q":"hi"}' in project("run", "--dry-run").text
    assert service.heard == []


def test_it_can_be_a_judge(project, service):
    service.answer = lambda heard: {"answer": {"reasoning": "No.", "passed": False}}
    applications = {"judge": {"url": service.url, "body": ["<<prompt>>"], "reply": "answer"}}
    project.settings(judge_model="app/judge", applications=applications)
    project.prompt(metrics=[{"judge": "Is it polite?"}])
    assert project("run").code == 1
    assert "Is it polite?" in service.heard[0].json[0]
    assert "a judge gets no variables" in project("run", "applications.judge.body='<<x>>'").text
