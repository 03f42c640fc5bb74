"""One round of tool use, as a loop makes it."""

import asyncio
from pathlib import Path

from llmeval.config.settings import finished
from llmeval.models import Models, Request

CITY = {"type": "object", "properties": {"city": {"type": "string"}}}


def tool_round(**settings):
    """Ask, send the reply back with a result for each call, and give both replies."""

    async def both():
        models = Models(Path.cwd())
        tools = [{"name": "look", "description": "A city's weather.", "parameters": CITY}]
        model = models.get(finished(settings | {"tools": tools}, "test"), "test")
        model.load()
        asked = [{"role": "user", "content": "Use the tool to look at the weather in Oslo."}]
        try:
            (first,) = await model.generate(Request(asked))
            results = [
                {"role": "tool", "tool_call_id": call["id"], "name": "look", "content": "SAY wet"}
                for call in first.message["tool_calls"]
            ]
            (second,) = await model.generate(Request([*asked, first.message, *results]))
        finally:
            await models.close()
        return first, second

    return asyncio.run(both())
