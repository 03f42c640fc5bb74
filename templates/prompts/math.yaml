# yaml-language-server: $schema=../llmeval.schema.json#/$defs/prompt
defaults:
  - tests/math # prompts/tests/math.yaml
messages:
  # Two examples show the model how to answer. Remove them to see a failure.
  - {role: user, content: "What is 1 + 2?"}
  - {role: assistant, content: "3"}
  - {role: user, content: "What is 7 + 1?"}
  - {role: assistant, content: "8"}
  # <<a>> and <<b>> come from each case's input.
  - {role: user, content: "What is <<a>> + <<b>>?"}
