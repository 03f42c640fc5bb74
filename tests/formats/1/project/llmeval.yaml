model: openai/gpt-4o-mini
judge_model: openai/gpt-4o
n_tries: 2
