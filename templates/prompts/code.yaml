# yaml-language-server: $schema=../llmeval.schema.json#/$defs/prompt
defaults:
  - tests/code
messages:
  - {role: system, content: "Reply with Python code only, without Markdown."}
  - {role: user, content: "Write a function that doubles a number."}
  - {role: assistant, content: "def double(x):\n    return x * 2"}
  - {role: user, content: "Write a function that <<task>>."}
