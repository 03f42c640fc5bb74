"""Subjects that are not chat models: the user's application, and its recorded replies."""
