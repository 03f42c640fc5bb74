# yaml-language-server: $schema=../llmeval.schema.json#/$defs/params
max_tokens: 4000
