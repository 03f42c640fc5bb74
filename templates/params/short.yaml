# yaml-language-server: $schema=../llmeval.schema.json#/$defs/params
# A named set of parameters: llmeval run params=short,long
# It may hold any setting, such as temperature or reasoning_effort, that your models take.
max_tokens: 1000
