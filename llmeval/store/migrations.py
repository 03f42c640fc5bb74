"""The store's format, as functions that each make the next version from the one before.

They all run in one transaction, so a store that is killed or runs out of space stays as it was.
"""

import sqlite3
from collections.abc import Callable

from llmeval.store import format1, format2

APPLICATION_ID = 0x4C4C4D45  # "LLME"

MIGRATIONS: list[Callable[[sqlite3.Connection], None]] = [
    format1.create_tables,
    format2.add_steps_ledger_and_texts,
]
