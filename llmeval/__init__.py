"""Find out whether a change made an LLM application better or broke it."""
