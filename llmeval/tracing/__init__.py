"""Sees what an application does while it works, and turns that into steps."""
