"""What a run tells its user besides its results."""

from llmeval.core.errors import Notify


class Notices:
    """Passes each warning, and each reason why work was stopped, to `listener` once."""

    def __init__(self, listener: Notify = lambda text: None) -> None:
        self._listener = listener
        self._told: set[str] = set()
        self.stopped = False
        """Whether any work was left undone, which makes the run partial."""

    def warn(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._listener(text)

    def stop(self, text: str) -> None:
        self.stopped = True
        self.warn(text)
