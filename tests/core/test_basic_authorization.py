"""A URL's credentials stay secret in the form in which they are sent."""

import pytest
from aiohttp import web

from tests.helpers.service import Service, define, everything_stored


@pytest.mark.parametrize("status", [200, 400])
@pytest.mark.parametrize("subject", ["endpoint", "model"])
@pytest.mark.parametrize(
    "credentials", ["ada:p%40ss-w%C3%B6rd", "only-a-token-here", "eve:${oc.env:BOT_PASSWORD}"]
)
def test_a_server_may_quote_them(project, monkeypatch, credentials, subject, status):
    monkeypatch.setenv("BOT_PASSWORD", "open-sesame")

    def quote(heard):
        text = f"You sent {heard.headers['Authorization']}"
        choice = {"message": {"content": text}, "finish_reason": "stop"}
        body = {"choices": [choice]} if status == 200 else {"error": {"message": text}}
        return web.json_response(body, status=status)

    with Service() as service:
        service.answer = quote
        url = service.url.replace("//", f"//{credentials}@")
        if subject == "endpoint":
            define(project, {"url": url, "reply": "choices[0].message.content"}, n_tries=1)
        else:
            project.settings(model="openai/m", api_base=url, n_tries=1)
        project.prompt()
        printed = project("run").text
    sent = service.heard[0].headers["Authorization"].removeprefix("Basic ")
    stored = project("export").out + everything_stored(project)
    assert "You sent Basic [secret]" in stored
    assert sent not in printed + stored
