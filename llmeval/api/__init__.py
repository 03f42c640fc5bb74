"""The one place that joins configuration, engine and store. `llmeval` exports its names."""
