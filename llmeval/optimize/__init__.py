"""Searches for a better variant, with as few calls as the statistics allow."""
