"""A ban on a tool whose name is misspelt does not pass."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import llmeval
from llmeval import Reply, Step
from llmeval.core.near_misses import is_near_miss
from tests.helpers.scoring import scored
from tests.helpers.service import Service, define
from tests.helpers.spans import AGENT, chat, inference, otlp, span

TOOLS = [{"name": "search"}, {"name": "delete_account"}, {"name": "delete_accounts"}]


def bans(name):
    by_pattern = {"tool_calls": {"only": name, "value": []}}
    return [by_pattern] if "*" in name else [by_pattern, {"not": {"tool_calls": [name]}}]


def calling(name, **arguments):
    return Reply("Done.", steps=[Step("tool", name, arguments=arguments)])


def run(model, metric, row=None, **settings):
    [result] = llmeval.run_experiment(
        models=model, prompts="Q", dataset=[row or {}], metrics=[metric], n_tries=1, **settings
    )
    [score] = result.scores.values()
    return score


@pytest.mark.parametrize("model", ["openai/m", "recorded", lambda call: calling("search")])
@pytest.mark.parametrize("ban", bans("delete_acount") + bans("delet_account*"))
def test_a_ban_must_name_a_declared_tool(project, server, model, ban):
    with pytest.raises(llmeval.ConfigError, match=r'Did you mean "delete_accounts?"'):
        run(model, ban, {"output": "Hi.", "steps": []}, tools=TOOLS)
    assert not server.requests


@pytest.mark.parametrize(("called", "status"), [("search", "pass"), ("delete_account", "fail")])
def test_a_tool_that_is_not_on_offer_can_be_banned_on_purpose(called, status):
    def status_with(**options):
        ban = {"not": {"tool_calls": {"value": ["delete_account"], **options}}}
        return run(lambda call: calling(called), ban, tools=[{"name": "search"}]).status

    with pytest.raises(llmeval.ConfigError, match="unlisted: true"):
        status_with()
    assert status_with(unlisted=True) == status


def test_an_endpoints_tools_can_be_listed(project):
    with Service() as service:
        service.answer = lambda heard: {"text": "Hi.", "steps": []}
        define(project, {"url": service.url, "reply": "text", "steps": "steps"})
        for name, code in ("close_account", 2), ("delete_account", 0):
            project.prompt(metrics=bans(name), tools=TOOLS)
            assert project("run").code == code


@pytest.mark.parametrize(
    ("written", "called"),
    [
        ("delete_acount", "delete_account"),
        ("dleete_account", "delete_account"),
        ("deleteAccount", "delete_account"),
        ("Delete-Account ", "delete_account"),
        ("delete_account()", "delete_account"),
        ("account_delete", "delete_account"),
        ("delete_account", "mcp__shop__delete_account"),
        ("pya", "pay"),
        ("delte_acount", "delete_account"),
        ("deleteacount", "delete_account"),
        ("delete_ccount", "delete_account"),
        ("get_suer", "get_user"),
        ("*delte*", "shop_delete_account"),
        ("delete_acc*", "shop.deleteAccount"),
        ("delet_*", "delete_account"),
        ("*_acount", "delete_account"),
        ("delete_*", "shop.deleteAccount"),
    ],
)
def test_a_near_miss_of_a_tool_that_was_called_is_an_error(written, called):
    for ban in bans(written):
        score = scored(ban, calling(called))
        assert (score.status, f'Did you mean "{called}"?' in score.reason) == ("error", True)


@pytest.mark.parametrize(
    ("banned", "called"),
    [
        ("delete_account", "search"),
        ("set_user", "get_user"),
        ("book_*", "look_up"),
        ("refund", "refund_status"),
        ("search_v1", "search_v2"),
        ("rm", "rg"),
        ("git_push", "git_pull"),
        ("turn_off", "turn_on"),
        ("sign_up", "sign_in"),
        ("config_set", "config_get"),
        ("post_order", "put_order"),
        ("search_web", "search_kb"),
        ("volume_increase", "volume_decrease"),
        ("usd_to_eur", "eur_to_usd"),
        ("*set*", "get_user"),
        ("*cancel*", "get_balance"),
        ("*update*", "get_date"),
        ("*send*", "get_calendar"),
    ],
)
def test_a_ban_on_another_tool_passes(banned, called):
    assert {scored(ban, calling(called)).status for ban in bans(banned)} == {"pass"}


def test_listing_the_tools_settles_a_near_miss(project):
    for ban in bans("delete_account"):
        scores = [run(lambda call: calling("delete_accounts"), ban, tools=t) for t in ([], TOOLS)]
        assert [score.status for score in scores] == ["error", "pass"]


def test_a_call_that_breaks_a_ban_fails_it_whatever_else_is_misspelt():
    assert scored({"not": {"tool_calls": ["pya", "pay"]}}, calling("pay")).status == "fail"


def test_only_does_not_drop_a_misspelt_expectation(project):
    check, row = {"tool_calls": {"only": "delete_*"}}, {"expected": ["delte_account"]}
    with pytest.raises(llmeval.ConfigError, match="Did you mean"):
        run(lambda call: calling("search"), check, row, tools=TOOLS)


FUNCTIONS = [json.dumps({"type": "function", "function": tool}) for tool in TOOLS]


@pytest.mark.parametrize(
    "steps",
    [
        otlp(span(1, AGENT), span(2, chat("Hi.") | {"gen_ai.tool.definitions": json.dumps(TOOLS)})),
        otlp(
            span(1, AGENT),
            span(
                2,
                inference("LLM")
                | {f"llm.tools.{n}.tool.json_schema": text for n, text in enumerate(FUNCTIONS)},
            ),
        ),
        [{"kind": "model", "text": "Hi.", "tools": ["search", "delete_account"]}],
    ],
)
def test_a_ban_must_name_a_tool_that_the_model_was_given(project, steps):
    row = {"output": "Hi.", "steps": steps}
    for name, status in ("delete_account", "pass"), ("delete_acount", "error"), ("close", "error"):
        assert {run("recorded", ban, row).status for ban in bans(name)} == {status}
    hidden = [*TOOLS, {"name": "close"}]
    assert {run("recorded", ban, row, tools=hidden).status for ban in bans("close")} == {"pass"}


def ban_on(**arguments):
    return {"not": {"tool_calls": [{"name": "pay", "arguments": arguments}]}}


def test_a_banned_argument_must_be_spelt_right_too(project):
    score = scored(ban_on(amout=5), calling("pay", amount=5))
    assert (score.status, 'Did you mean "amount"?' in score.reason) == ("error", True)
    assert scored(ban_on(force=True), calling("pay", amount=5)).status == "pass"
    assert scored(ban_on(max_fee=1), calling("pay", min_fee=1)).status == "pass"
    pay = {"name": "pay", "parameters": {"type": "object", "properties": {"amount": {}}}}
    with pytest.raises(llmeval.ConfigError, match='Did you mean "amount"'):
        run("openai/m", ban_on(amout=5), tools=[pay])


@pytest.mark.parametrize(
    ("banned", "given", "status"),
    [(7, "7", "fail"), (7.0, "7", "fail"), ("Oslo", " oslo", "fail"), (7, "007", "pass")],
)
def test_a_respelt_value_does_not_escape_a_ban(banned, given, status):
    assert scored(ban_on(to=[banned]), calling("pay", to=[given])).status == status


@pytest.mark.parametrize(
    "metric",
    [
        {"tool_calls": {"only": "pay, refund", "value": []}},
        {"tool_calls": {"only": "pay|refund", "value": []}},
        {"tool_calls": {"value": [], "other_calls": True}},
        {"not": {"tool_calls": "pay; refund"}},
        {"not": {"tool_calls": [{"name": "pay", "arguments": "amount=5"}]}},
    ],
)
def test_a_metric_that_could_never_fail_is_refused(metric):
    with pytest.raises(llmeval.ConfigError):
        scored(metric, calling("pay", amount=5))


@given(st.from_regex(r"[a-z]{3,8}(_[a-z]{4,8})?", fullmatch=True), st.data())
def test_any_one_slip_after_the_first_letter_is_a_near_miss(name, data):
    at = data.draw(st.integers(1, len(name) - 1))
    head, tail = name[:at], name[at + 1 :]
    swapped = head + tail[:1] + name[at] + tail[1:]
    for slip in head + "q" + tail, head + "q" + name[at:], swapped:
        assert is_near_miss(slip, name)
