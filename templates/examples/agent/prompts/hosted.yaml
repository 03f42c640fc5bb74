# yaml-language-server: $schema=../llmeval.schema.json#/$defs/prompt
defaults:
  - tests/shop
model: openai/gpt-6-luna # needs OPENAI_API_KEY, in the environment or in .env
n_tries: 3
step_limit: 6 # model calls for one reply; a try that needs more fails
messages:
  - role: system
    content: You are a tea shop's assistant. Use the tools, and change the cart only when asked to.
tools:
  - name: price
    description: What one packet of a tea costs, in euros.
    parameters:
      type: object
      properties:
        item: {type: string, description: The tea's name in lower case.}
      required: [item]
    python: shop.py:price
  - name: add_to_cart
    description: Put packets of a tea in the cart.
    parameters:
      type: object
      properties:
        item: {type: string, description: The tea's name in lower case.}
        packets: {type: integer, minimum: 1}
      required: [item, packets]
    python: shop.py:add_to_cart
