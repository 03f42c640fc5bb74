"""The sums in the working directory, by 64 loops around litellm that store nothing."""

import asyncio
import json
import os
import sys
from pathlib import Path

for name in ("OFFLINE_MODE", "LOCAL_MODEL_COST_MAP", "LOCAL_ANTHROPIC_BETA_HEADERS"):
    os.environ[f"LITELLM_{name}"] = "True"

import litellm  # noqa: E402

rows = map(json.loads, Path("sums.jsonl").read_text().splitlines())


async def work() -> None:
    for row in rows:
        messages = [{"role": "user", "content": f"What is {row['a']} + {row['b']}?"}]
        response = await litellm.acompletion(sys.argv[1], messages, max_retries=0, user="me")
        assert response.choices[0].message.content == row["expected"]


async def main() -> None:
    await asyncio.gather(*(work() for _ in range(64)))


asyncio.run(main())
