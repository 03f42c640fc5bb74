import llmeval


def answer(call):
    if not call.input["b"]:
        raise ValueError("nothing to add")
    return llmeval.ask(f"{call.input['a']} + {call.input['b']}").text


def is_short(sample):
    return len(sample.response) < 10
