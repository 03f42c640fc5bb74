# yaml-language-server: $schema=llmeval.schema.json#/$defs/project
# A tea shop's assistant, in two versions that share their tools and their tests:
#   llmeval run                  agent.py, which follows rules and needs no key
#   llmeval run prompts=hosted   a hosted model, whose tools llmeval runs
defaults:
  - prompts: rules
  - _self_
