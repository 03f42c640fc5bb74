# The built-in settings. They lie under every project's llmeval.yaml without being named.
n_tries: 5
rule: majority
min_pass_rate: 1
timeout: 300
retries: 8
concurrency: auto
exclude_examples: false
group_tries: true
early_stop: false
cache: false
engine: local
