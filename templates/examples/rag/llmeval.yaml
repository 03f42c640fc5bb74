# yaml-language-server: $schema=llmeval.schema.json#/$defs/project
# A retrieval pipeline under test. Starve it, and the report says which stage fails:
#   llmeval run vars.top_k=0,1,2
defaults:
  - prompts: ???
  - _self_

model: python/app.py:answer
vars:
  top_k: 2 # how many passages app.py retrieves
n_tries: 1 # it answers the same each time

# Only for the judges that prompts/questions.yaml suggests. They need a stronger model than this.
judge_model: local/HuggingFaceTB/SmolLM2-360M-Instruct

hydra:
  sweeper:
    params: # what a plain `llmeval run` sweeps over
      prompts: glob(*)
