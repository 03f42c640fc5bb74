"""The program `llmeval`, which `python -m llmeval` runs too."""

import atexit
import gc
import sys

from llmeval.core.garbage import YOUNG_OBJECTS


def main() -> None:
    """Set up the process, and run the command in `sys.argv`."""
    gc.set_threshold(YOUNG_OBJECTS)  # for the whole process, since start-up gains too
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
