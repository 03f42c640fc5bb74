"""The vocabulary that every layer shares. Pure: nothing here reads a file or a socket."""

__version__ = "2.0.0"
