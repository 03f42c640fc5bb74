# yaml-language-server: $schema=../llmeval.schema.json#/$defs/params
# A named set of parameters: llmeval run params=precise,creative
temperature: 0
