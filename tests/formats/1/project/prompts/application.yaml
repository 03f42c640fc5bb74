model: python/app.py:answer
tests:
  metrics: [number, {python: "app.py:is_short"}]
  references:
    - {input: {a: 4, b: 5}, expected: 9}
    - {input: {a: 1, b: 0}, expected: 1}
