"""Ollama's own chat, generate and embed APIs."""

from runmeter.producers.readers.fields import Fields, count, model_name
from runmeter.producers.readers.reading import Reading
from runmeter.producers.readers.stream import Stream
from runmeter.producers.readers.words import stop_reason


def read_evaluation(provider: str, response: Fields, reading: Reading) -> None:
    reading.model = model_name(response("model")) or reading.model
    if response("done") is False:
        return
    reading.stop_reason = stop_reason(response("done_reason"))
    reading.report(
        {
            "input_tokens": count(response("prompt_eval_count")),
            "output_tokens": 0 if response("embeddings") else count(response("eval_count")),
        }
    )


class OllamaStream(Stream):
    """Every chunk is shaped like a response, and the one that is `done` has the counts."""

    def feed(self, chunk: Fields) -> None:
        if chunk("done") is not None:
            read_evaluation(self.provider, chunk, self.reading)
