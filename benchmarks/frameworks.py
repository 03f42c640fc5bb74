"""Real agents' spans as steps, with all tries at once: python benchmarks/frameworks.py

The frameworks are installed in benchmarks/.frameworks on first use. Each try asks about a city of
its own, and must get just its own two model calls and one tool call. The tokens of all tries must
add up to those that the server counted. Exits with 1 otherwise.
"""

import argparse
import json
import os
import shutil
import site
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from typing import Any

from measure import HELPERS, isolate

HERE = Path(__file__).resolve().parent
PACKAGES = [
    "pydantic-ai-slim[openai]==2.85.0",
    "langgraph==1.3.6",
    "langchain==1.7.1",
    "langchain-openai==1.8.11",
    "openinference-instrumentation-langchain==0.1.90",
    "openinference-instrumentation-openai==0.1.81",
    "opentelemetry-sdk==1.46.2",
]
APPLICATIONS = [
    "pydantic_ai",
    "pydantic_ai_and_sdk",
    "langgraph",
    "langgraph_and_sdk",
    "langgraph_in_threads",
]


def install(folder: Path) -> Path:
    """The Python of an environment with the frameworks, which sees this one's packages too."""
    python, done = folder / "bin/python", folder / "installed"
    if not done.exists() or done.read_text() != str(PACKAGES):
        venv.create(folder, with_pip=True, symlinks=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PACKAGES], check=True)
        done.write_text(str(PACKAGES))
    [packages] = folder.glob("lib/python*/site-packages")
    (packages / "llmeval.pth").write_text("\n".join([str(HERE.parent), *site.getsitepackages()]))
    return python


def script(asked: Any) -> Any:
    """Ask for the weather in the city that the user named, and then repeat the tool's result."""
    if asked.turns[-1]["role"] == "tool":
        return f"It is {asked.prompt}."
    function = {"name": "get_weather", "arguments": json.dumps({"city": asked.prompt})}
    call = {"id": "c1", "type": "function", "function": function}
    return {"content": None, "tool_calls": [call], "finish_reason": "tool_calls"}


def is_right(row: dict[str, Any]) -> bool:
    city, steps = row["input"]["city"], row["steps"] or []
    if row["status"] != "pass" or [step["kind"] for step in steps] != ["model", "tool", "model"]:
        return False
    first, tool, last = steps
    return (
        (tool["name"], tool["arguments"]) == ("get_weather", {"city": city})
        and (tool["result"], last["text"]) == (f"sunny in {city}", f"It is sunny in {city}.")
        and first.get("tools") == ["get_weather"]
        and 0 < row["cost"] == first["cost"] + last["cost"]
    )


def exported_tries(python: Path, application: str, tries: int) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        shutil.copy(HERE / "programs/traced_agents.py", folder)
        (folder / "llmeval.yaml").write_text(
            f"model: python/traced_agents.py:{application}\n"
            f"n_tries: 1\nconcurrency: {tries}\ntimeout: 300\n"
        )
        (folder / "cities.csv").write_text("city\n" + "".join(f"Town {n}\n" for n in range(tries)))
        (folder / "prompts").mkdir()
        (folder / "prompts/weather.yaml").write_text(
            "prompt: <<city>>\ndataset: cities.csv\n"
            "tests: {metrics: [tool_calls: [get_weather], max_cost: 0.01]}\n"
        )
        options: dict[str, Any] = {"cwd": folder, "capture_output": True, "text": True}
        ran = subprocess.run([python, "-m", "llmeval", "run"], timeout=900, **options)
        if ran.returncode:
            print(ran.stdout, ran.stderr, file=sys.stderr)
        export = subprocess.run([python, "-m", "llmeval", "export"], timeout=120, **options)
        return [json.loads(line) for line in export.stdout.splitlines()]


def trial(python: Path, application: str, tries: int, latency: float) -> bool:
    from standin import Standin

    server = Standin(latency=latency, jitter=0.2, keep=0).start()
    server.script = script
    os.environ.update(OPENAI_BASE_URL=f"{server.url}/v1", OPENAI_API_KEY="stand-in")
    try:
        rows = exported_tries(python, application, tries)
    finally:
        server.stop()
    right, keys = sum(map(is_right, rows)), ("input_tokens", "output_tokens")
    usages = [step["usage"] for row in rows for step in row["steps"] or [] if step.get("usage")]
    counted = sum(usage[key] for usage in usages for key in keys)
    served = sum(server.stats[key] for key in keys)
    peak = server.stats["peak"]
    print(f"| {application} | {right} of {tries} | {counted} of {served} | {peak} |", flush=True)
    return right == tries and counted == served


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=200)
    parser.add_argument("--latency", type=float, default=5, help="seconds, so that tries overlap")
    parser.add_argument("--venv", type=Path, default=HERE / ".frameworks")
    options = parser.parse_args()
    python = install(options.venv.resolve())
    isolate()
    sys.path.insert(0, str(HELPERS))
    os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")
    print("| Application | Tries with the right steps | Tokens | Most requests at once |")
    print("|---|---|---|---|")
    passed = [trial(python, name, options.tries, options.latency) for name in APPLICATIONS]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
