"""The program `llmeval`, which `python -m llmeval` runs too."""

import atexit
import gc
import sys

# At Python's own threshold, looking for cycles takes a tenth of start-up, and of a long run.
_YOUNG_OBJECTS = 50_000


def main() -> None:
    """Set up the process, and run the command in `sys.argv`."""
    gc.set_threshold(_YOUNG_OBJECTS)
    atexit.register(_skip_last_collection)
    from llmeval import cli

    cli.main()


def _skip_last_collection() -> None:
    """It takes a fifth of a short run. Only the user's own objects might need it, to be closed."""
    importing = sys.modules.get("llmeval.usercode.importing")
    if not (importing and importing.has_loaded_code()):
        gc.freeze()


if __name__ == "__main__":
    main()
