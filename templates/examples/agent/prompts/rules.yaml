# yaml-language-server: $schema=../llmeval.schema.json#/$defs/prompt
defaults:
  - tests/shop # prompts/tests/shop.yaml
model: python/agent.py:answer # your own agent, which runs its tools and reports its steps
n_tries: 1 # rules answer the same every time
tools: [{name: price}, {name: add_to_cart}] # so that a misspelt name in a test is caught
