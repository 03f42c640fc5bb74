messages:
  - {role: system, content: Repeat what you are told to.}
  - {role: user, content: SAY <<city>>}
tests:
  dataset: cities.csv
  metrics:
    - contains
    - name: quality
      judge: {rubric: It names a city., pass_at: 4, criteria: [clarity, conciseness]}
