model: recorded
tests:
  metrics: [exact_match]
  references:
    - {input: {question: Ready}, expected: "yes", outputs: ["yes", "yes"]}
    - {input: {question: Steady}, expected: "yes", outputs: ["yes", "no"], skip: true}
