# yaml-language-server: $schema=../../llmeval.schema.json#/$defs/tests
metrics:
  - regex: ^\s*(graph|flowchart)
  - name: quality
    judge:
      rubric: How well does the Mermaid diagram show the steps (<<process>>) in order?
      scale: 1-5
      pass_at: 4
    # Shown, but not gating: the default local model is too small to trust as a judge.
    # Remove this line once `judge_model` is a strong model.
    skip: true
references:
  - name: release
    input: {process: "build, then test, then deploy"}
