messages:
  - {role: system, content: You answer support questions.}
tests:
  metrics: [{max_length: 50}]
  references:
    - name: order
      history:
        - {role: user, content: My order is 0042.}
        - {role: assistant, content: Noted.}
      turns:
        - {user: "What is 4 + 5?", expected: 9, metrics: [number]}
        - What is the weather in Oslo?
        - SAY Goodbye.
