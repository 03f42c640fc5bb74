"""A small agent that follows rules. Put your own in its place, and report its steps likewise."""

import re

import shop

import llmeval

carts: dict[str, llmeval.ToolContext] = {}  # by session, so that each try has its own


def answer(call: llmeval.Call) -> llmeval.Reply:
    cart = carts.setdefault(call.session, llmeval.ToolContext())
    message = call.messages[-1]["content"].lower()
    steps, sentences = [], []

    def use(tool, arguments, **context):
        try:
            outcome = {"result": tool(**arguments, **context)}
        except ValueError as error:
            outcome = {"error": str(error)}
            sentences.append(f"Sorry, {error}.")
        steps.append(llmeval.Step("tool", tool.__name__, arguments=arguments, **outcome))
        return outcome.get("result")

    for item in re.findall(r"how much is (?:the )?(\w+)", message):
        if euros := use(shop.price, {"item": item}):
            sentences.append(f"A packet of {item} costs {euros} euros.")
    for packets, item in re.findall(r"(\d+) packets? of (\w+)", message):
        if use(shop.add_to_cart, {"item": item, "packets": int(packets)}, call=cart):
            sentences.append(f"I have added {packets} x {item}.")
    text = " ".join(sentences) or "I can tell you a price, or add packets of tea to your cart."
    return llmeval.Reply(text, steps=steps, state=cart.state)
