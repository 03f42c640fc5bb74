"""The local application behind `llmeval view`: its server, its routes and its scripts."""
