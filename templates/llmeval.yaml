# yaml-language-server: $schema=llmeval.schema.json#/$defs/project
# Settings for every prompt. A prompt file, a params set or the command line can change any:
#   llmeval run model=openai/gpt-6-luna,anthropic/claude-haiku-4-5 n_tries=3
defaults:
  - prompts: ???
  - _self_

# Any litellm name. API keys come from the environment, or from a .env file beside this one.
model: local/HuggingFaceTB/SmolLM2-360M-Instruct
# Judges never follow `model`, so that every variant of a sweep gets the same judge.
judge_model: local/HuggingFaceTB/SmolLM2-360M-Instruct

n_tries: 5 # samples of each case
rule: 3 of 5 # how many of them must pass

hydra:
  sweeper:
    params: # what a plain `llmeval run` sweeps over
      prompts: glob(*)
