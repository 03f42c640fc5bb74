"""The program `llmeval`, which `python -m llmeval` runs too."""

import atexit
import gc
import sys

# At Python's own threshold, looking for cycles takes a tenth of start-up, and of a long run.
_YOUNG_OBJECTS = 50_000


def main() -> None:
    """Set up the process, and run the command in `sys.argv`."""
    gc.set_threshold(_YOUNG_OBJECTS)
    atexit.register(_before_last_collection)
    from llmeval import cli

    cli.main()


def _before_last_collection() -> None:
    """Skip Python's last search for cycles, which takes a fifth of a short run, if that is safe.

    It is what closes a file that the user's code has left open. That loses the file's buffer unless
    an earlier search has put its layers in order.
    """
    importing = sys.modules.get("llmeval.usercode.importing")
    if importing and importing.has_loaded_code():
        gc.collect(1)
    else:
        gc.freeze()


if __name__ == "__main__":
    main()
