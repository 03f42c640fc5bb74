# yaml-language-server: $schema=../llmeval.schema.json#/$defs/params
temperature: 0.9
top_p: 0.95
