# yaml-language-server: $schema=../../llmeval.schema.json#/$defs/tests
metrics:
  - {json: {check: equal}, of: $state, name: cart} # the cart at the end is each case's `expected`
  - max_steps: 8
references:
  - name: two teas
    turns: [Add 2 packets of sencha and 1 packet of assam.]
    expected: {sencha: 2, assam: 1}
  - name: asks first
    turns:
      - user: How much is the assam?
        metrics:
          - contains: 5
          - tool_calls: [{name: price, arguments: {item: assam}}]
      - Then I will take 3 packets of assam.
    expected: {assam: 3}
  - name: sold out
    turns: [Add 1 packet of rooibos.]
    metrics:
      - contains: sold out
    expected: {}
  - name: only looking
    turns: [How much is the sencha?]
    metrics:
      - not: {tool_calls: [add_to_cart]}
    expected: {}
