"""Turns a project's files and overrides into variants. The only code that knows Hydra."""
