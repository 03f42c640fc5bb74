"""`python -m llmeval`."""

from llmeval.cli import main

main()
