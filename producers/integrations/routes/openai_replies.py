"""Readers that add what a request says to OpenAI's replies."""

import math
import re
from collections.abc import Mapping

from runmeter.producers.host.faults import warn
from runmeter.producers.integrations.routes.gateways import PRESUMED
from runmeter.producers.integrations.routes.replies import ReplyReader, texts_of
from runmeter.producers.readers import Reading
from runmeter.producers.readers.amounts import Counts
from runmeter.producers.readers.anthropic import GUARDRAIL
from runmeter.producers.readers.fields import Fields, count, fields, items
from runmeter.producers.readers.openai_responses import name_search_tool
from runmeter.producers.readers.stated_cost import read_stated_cost
from runmeter.producers.readers.words import service_tier

# Fields with which compatible hosts switch on a search that has a fee.
_SEARCH_FIELDS = frozenset(
    ("data_sources", "enable_search", "plugins", "search_parameters", "web_search_options")
)
_AZURES_FIELD = "prompt_filter_results"
# How a request tells a gateway which host is to serve a model.
_OF_OTHER_HOSTS = ("azure/", "azure-openai/", "azure_ai/", "bedrock/", "vertex/", "vertex_ai/")
_QUALITIES = ("standard", "hd", "low", "medium", "high", "xhigh", "max")
_SIZE = re.compile(r"\d{1,5}x\d{1,5}")


class TextReader(ReplyReader):
    """A reply that names no tier has not said that it was served on the standard one."""

    _names_tier = _has_guardrail = _is_azures = False

    def read_body(self, body: object) -> None:
        super().read_body(body)
        if type(body) is dict:
            self._names_tier = bool(body.get("service_tier"))
            self._has_guardrail = GUARDRAIL in body
            self._is_azures = _AZURES_FIELD in body

    def read_chunk(self, chunk: object) -> None:
        super().read_chunk(chunk)
        if type(chunk) is dict:
            self._has_guardrail |= GUARDRAIL in chunk
            self._is_azures |= _AZURES_FIELD in chunk
            if not self._names_tier:
                self._names_tier = bool(fields(chunk.get("response") or chunk)("service_tier"))

    def amend(self, reading: Reading) -> None:
        if "service_tier" in self.request.body:
            self._add_asked_tier(reading)
        if self._has_guardrail:
            reading.units["guardrails"] = None
        is_elsewhere = self._is_azures or str(self.request.model).startswith(_OF_OTHER_HOSTS)
        if is_elsewhere and self.request.provider in PRESUMED and reading.cost_usd is None:
            reading.units["served_host"] = None
        if self.request.provider == "bedrock":
            # Bedrock's reply may drop the prefix that sets the price, so the requested id stands.
            reading.model = None
            reading.service_tier = self.in_aws_region(reading.service_tier)
            if self.lacks_aws_region():
                reading.units["region"] = None

    def _add_asked_tier(self, reading: Reading) -> None:
        if self._names_tier or reading.service_tier or not reading.counts:
            return
        if asked := service_tier(self.request.body.get("service_tier")):
            # Flex is served or refused. A faster tier may fall back to the standard one.
            reading.service_tier = asked if asked == "flex" else "other"


class CompletionReader(TextReader):
    unread_texts = texts_of("content", "obfuscation")
    # All that we read of the last chunk, if that was a piece of an unfinished answer.
    _piece: object = None

    def read_chunk(self, chunk: object) -> None:
        """Most chunks differ from the one before only in their text, and need no reading."""
        piece = None
        if type(chunk) is dict and type(choices := chunk.get("choices")) is list:
            choice = choices[0] if len(choices) == 1 else None
            if type(choice) is dict and not choice.get("finish_reason"):
                get = chunk.get
                piece = choice.get("index"), get("model"), get("service_tier"), len(chunk)
                if piece == self._piece:
                    return
        self._piece = piece
        super().read_chunk(chunk)

    def amend(self, reading: Reading) -> None:
        super().amend(reading)
        if reading.counts:
            is_settled = reading.cost_usd is not None or "web_searches" in reading.units
            if not is_settled and self._has_hosted_tool():
                reading.units["server_tools"] = None
            if reading.cost_usd is None and self._has_uncounted_audio(reading.counts):
                reading.units["audio_tokens"] = None
        elif self.request.is_stream and reading.stop_reason and not self._has_asked_for_usage():
            warn(
                "A chat completion was streamed without usage, so its tokens and cost are unknown. "
                'Pass stream_options={"include_usage": True}.'
            )

    def _has_hosted_tool(self) -> bool:
        body = self.request.body
        if not _SEARCH_FIELDS.isdisjoint(body):
            return any(body.get(name) not in (None, False, []) for name in _SEARCH_FIELDS)
        if not (tools := items(body.get("tools"))):
            return False
        return any(fields(tool)("type") not in ("function", "custom", None) for tool in tools)

    def _has_uncounted_audio(self, counts: Counts) -> bool:
        """Audio has rates of its own, and some hosts do not say how many tokens were audio."""
        body = self.request.body
        modalities, messages = body.get("modalities"), body.get("messages")
        if modalities and "audio" in modalities and "output_audio_tokens" not in counts:
            return True
        if type(messages) is list and "input_audio_tokens" not in counts:
            for message in messages:
                parts = message.get("content") if type(message) is dict else None
                if type(parts) is list and any(fields(p)("type") == "input_audio" for p in parts):
                    return True
        return False

    def _has_asked_for_usage(self) -> bool:
        options = self.request.body.get("stream_options")
        return isinstance(options, Mapping) and bool(options.get("include_usage"))


class ResponseReader(TextReader):
    def read_chunk(self, chunk: object) -> None:
        # The other events are pieces of the answer.
        if type(chunk) is not dict or not str(chunk.get("type")).endswith(".delta"):
            super().read_chunk(chunk)

    def amend(self, reading: Reading) -> None:
        super().amend(reading)
        if reading.units:
            name_search_tool(reading, self.request.body.get("tools"))


class _FallbackReader(ReplyReader):
    """Reads what was billed from elsewhere, for a success that has no usage of a known shape."""

    _body: object = None

    def read_body(self, body: object) -> None:
        super().read_body(body)
        self._body = body

    def amend(self, reading: Reading) -> None:
        if 200 <= self.status < 300 and not (reading.is_reported or reading.fault):
            self.read_without_usage(fields(self._body), reading)

    def read_without_usage(self, body: Fields, reading: Reading) -> None:
        raise NotImplementedError


class ImageReader(_FallbackReader):
    def read_without_usage(self, body: Fields, reading: Reading) -> None:
        asked, is_dall_e = self.request.body.get, str(self.request.model).startswith("dall-e")
        quality, size = body("quality") or asked("quality"), body("size") or asked("size")
        if is_dall_e:
            quality, size = quality or "standard", size or "1024x1024"
        if not (images := len(items(body("data")))):
            return
        if quality in _QUALITIES and _SIZE.fullmatch(str(size)):
            reading.measure(f"images:{quality}:{size}", images)
        elif quality is size is asked("resolution") is None:
            reading.measure("images", images)
        if not (is_dall_e or str(self.request.url).partition("?")[0].endswith("/generations")):
            reading.units["input_images"] = None


class SpeechReader(_FallbackReader):
    def read_without_usage(self, body: Fields, reading: Reading) -> None:
        if isinstance(text := self.request.body.get("input"), str):
            reading.measure("characters", len(text))


class TranscriptionReader(_FallbackReader):
    def read_without_usage(self, body: Fields, reading: Reading) -> None:
        if isinstance(seconds := body("duration"), int | float):
            rounds_up = self.request.provider in ("openai", "azure")
            reading.measure("audio_seconds", math.ceil(seconds) if rounds_up else seconds)


class InputOnlyReader(_FallbackReader):
    """Embeddings and rerank, which many hosts count in a bare total."""

    def read_without_usage(self, body: Fields, reading: Reading) -> None:
        usage = fields(body("usage"))
        if searches := usage("search_units"):
            reading.counts = {}
            reading.measure("search_units", searches)
        elif tokens := count(usage("prompt_tokens") or usage("total_tokens")):
            reading.report({"input_tokens": tokens, "output_tokens": 0})
        read_stated_cost(usage, reading)
