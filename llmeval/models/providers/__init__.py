"""Each provider encodes the neutral `ChatRequest` for its API, and decodes the replies."""
