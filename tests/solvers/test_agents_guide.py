"""The examples in docs/agents.md, and the project of `init --example agent`."""

import re

from tests.helpers.agents import calls, in_order, results
from tests.test_docs import write_files


def statuses(row):
    return {score["name"]: score["status"] for score in row["scores"]}


def test_the_cart(project, server):
    write_files(project, "agents")
    wrong, right = (("add_to_cart", {"item": item}) for item in ("Sencha", "sencha"))
    server.script = in_order(wrong, right)
    assert project("run", "prompts=cart").code == 0
    server.script = in_order(("opening_hours", {}), right)
    assert project("run", "prompts=cart").code == 0
    server.script = in_order(right, right)
    assert project("run", "prompts=cart").code == 1
    assert list(statuses(project.rows()[0]).values()) == ["pass", "fail", "fail"]


def test_the_return(project, server):
    write_files(project, "agents")

    def script(asked):
        if asked.schema:
            return None
        if asked.body["model"] == "gpt-4o-mini":
            return "Refunded." if "1042" in asked.prompt else "Which order?"
        return {"Which order?": "1042", "Refunded.": "[DONE]"}.get(
            asked.prompt, "A return, please."
        )

    server.script = script
    assert project("run", "prompts=returns").code == 0
    [goal] = [asked.prompt for asked in server.requests if "Return the teapot" in asked.prompt]
    assert re.search("A return, please.*Which order.*1042.*Refunded", goal, re.DOTALL)
    assert goal.count("A return, please.") == 1


def test_the_example_needs_no_model_and_notices_a_bug(project, server):
    (project.root / "llmeval.yaml").unlink()
    assert project("init", "--example", "agent", "--run").code == 0
    assert (len(project.rows()), len(server.requests)) == (4, 0)
    shop = project.root / "shop.py"
    shop.write_text(shop.read_text().replace("+ packets", "+ 1"))
    assert project("run").code == 1
    assert [statuses(row)["cart"] for row in project.rows()] == ["fail", "fail", "pass", "pass"]


def test_the_examples_hosted_prompt(project, server):
    def model(asked):
        if results(asked):
            return " ".join(results(asked))
        wanted = [
            ("add_to_cart", {"item": item, "packets": int(packets)})
            for packets, item in re.findall(r"(\d) packets? of (\w+)", asked.prompt)
        ]
        return calls(*wanted or [("price", {"item": asked.prompt.split()[-1].rstrip("?")})])

    (project.root / "llmeval.yaml").unlink()
    project("init", "--example", "agent")
    server.script = model
    assert project("run", "prompts=hosted", "model=openai/gpt-4o-mini").code == 0
    assert project("run", "prompts=hosted", "--dry-run").code == 0
