"""The shop's tools. An exception is the call's error, which the agent hears of."""

import llmeval

PRICES = {"sencha": 7, "assam": 5, "rooibos": 4}
SOLD_OUT = {"rooibos"}


def price(item: str) -> int:
    if item not in PRICES:
        raise ValueError(f"we do not sell {item}")
    return PRICES[item]


def add_to_cart(item: str, packets: int, call: llmeval.ToolContext) -> dict:
    """The cart is `call.state`, which starts empty in each try, and which metrics can check."""
    price(item)
    if item in SOLD_OUT:
        raise ValueError(f"{item} is sold out")
    call.state[item] = call.state.get(item, 0) + packets
    return dict(call.state)
