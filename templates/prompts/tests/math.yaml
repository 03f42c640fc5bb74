# yaml-language-server: $schema=../../llmeval.schema.json#/$defs/tests
metrics:
  - exact_match # the reply must be the case's `expected`
references: # the cases
  - name: small
    input: {a: 4, b: 5}
    expected: "9"
