# yaml-language-server: $schema=../../llmeval.schema.json#/$defs/tests
metrics:
  - parses_as_python # the reply is never run
  - name: has_function # inline Python sees actual, expected, prompt and input
    code: |
      metric = actual.count("def ")
      result = metric >= 1
references:
  - name: add
    input: {task: adds two numbers}
