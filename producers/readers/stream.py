"""What the stream readers of all APIs share."""

from abc import ABC, abstractmethod

from runmeter.producers.readers.fields import Fields
from runmeter.producers.readers.reading import Reading

_MAX_CHOICES = 128


class Stream(ABC):
    """Follows one API's stream. `reading` has counts only while they are final."""

    def __init__(self, provider: str) -> None:
        self.provider = provider
        self.reading = Reading()

    @abstractmethod
    def feed(self, chunk: Fields) -> None: ...

    def ended(self) -> bool:
        """Whether the counts are final even if the host stopped reading here."""
        return True


class Choices:
    """Which of a stream's parallel answers have begun and finished, a bit for each."""

    __slots__ = ("begun", "finished")

    def __init__(self) -> None:
        self.begun = self.finished = 0

    def saw(self, index: object, *, finished: bool) -> None:
        bit = 1 << index if type(index) is int and 0 <= index < _MAX_CHOICES else 1
        self.begun |= bit
        if finished:
            self.finished |= bit

    def under_way(self) -> bool:
        return self.begun != self.finished
