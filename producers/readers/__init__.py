"""Reads usage, model, tier and stop reason from providers' responses, and nothing else."""

from runmeter.producers.readers.reading import Reading

__all__ = ["Reading", "StreamReader", "read"]


def read(provider: str, response: object) -> Reading:
    return Reading()


class StreamReader:
    def __init__(self, provider: str) -> None:
        self._provider = provider

    def feed(self, chunk: object) -> None:
        pass

    def reading(self) -> Reading:
        return Reading()
