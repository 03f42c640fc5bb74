prompt: What is the weather in <<city>>?
tools:
  - name: weather
    parameters: {type: object, properties: {city: {type: string}}, required: [city]}
tests:
  metrics: [tool_calls]
  references:
    - input: {city: Oslo}
      expected: [{name: weather, arguments: {city: Oslo}}]
