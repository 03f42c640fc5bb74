model: openai/gpt-6-luna
max_tokens: 200
prompt: What is <<a>> + <<b>>?
tests:
  metrics: [number]
  references:
    - {input: {a: 2, b: 3}, expected: 5}
    - {input: {a: 2, b: 3}, expected: 5}
