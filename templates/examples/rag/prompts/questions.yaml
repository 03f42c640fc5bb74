# yaml-language-server: $schema=../llmeval.schema.json#/$defs/prompt
inputs: [question] # the application never sees the other columns
tests:
  metrics:
    - recall: {value: <<relevant>>, pass_at: 1} # was every relevant passage retrieved?
    - mrr: {value: <<relevant>>} # how near the top? Without pass_at, this is only shown
    - contains # does the answer hold `expected`?
    # - judge: faithfulness # does the answer keep to what was retrieved?
    # - judge: context_recall # could `expected` be told from what was retrieved?
  dataset: questions.csv
