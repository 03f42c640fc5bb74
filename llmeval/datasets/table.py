"""Rows of cells as rows of named values."""

from typing import Any

Row = dict[str, Any]
