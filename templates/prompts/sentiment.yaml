# yaml-language-server: $schema=../llmeval.schema.json#/$defs/prompt
prompt: |- # short for one user message
  Is this review positive, negative or neutral? Reply in JSON.
  Review: <<text>>
structured_output: # asked of the model, and checked on every reply
  schema:
    type: object
    properties:
      sentiment: {type: string, enum: [positive, negative, neutral]}
    required: [sentiment]
    additionalProperties: false
tests: # may stand here instead of in a file of their own
  metrics:
    - json: equal
  references:
    - input: {text: "I love this phone!"}
      expected: {sentiment: positive}
    - input: {text: "It broke after one day. Awful."}
      expected: {sentiment: negative}
