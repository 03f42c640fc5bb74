# yaml-language-server: $schema=../llmeval.schema.json#/$defs/prompt
defaults:
  - tests/diagram
messages:
  - {role: system, content: "Reply with a Mermaid flowchart only."}
  - {role: user, content: "Draw: wake, then eat"}
  - {role: assistant, content: "graph TD\n  Wake --> Eat"}
  - {role: user, content: "Draw: <<process>>"}
