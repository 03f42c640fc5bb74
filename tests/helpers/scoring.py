"""One metric, applied to what an application returns."""

import llmeval

OPEN = {"chat": [{"role": "system", "content": "Be brief."}]}
"""A prompt that leaves the first word to a case's turns."""


def scored(metric, reply, **variables):
    """The score of `reply`, in a case with these variables. One may be `expected`."""
    (result,) = llmeval.run_experiment(
        models=lambda call: reply,
        prompts="Which city?",
        dataset=[variables],
        metrics=[metric],
        n_tries=1,
    )
    (score,) = result.scores.values()
    return score
