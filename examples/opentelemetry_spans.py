"""Meter whatever emits GenAI spans: here, the Anthropic client. It needs ANTHROPIC_API_KEY.

runmeter dev -- python examples/opentelemetry_spans.py
"""

from anthropic import Anthropic
from opentelemetry.sdk.trace import TracerProvider

from runmeter import Meter
from runmeter.producers.integrations.opentelemetry import MeterSpanProcessor

meter = Meter(service="support-bot")
tracing = TracerProvider()  # it has no exporter, so no span leaves the process
tracing.add_span_processor(MeterSpanProcessor(meter))

client = Anthropic(open_telemetry={"tracer_provider": tracing})
with meter.run("triage", customer="acme"):
    question = [{"role": "user", "content": "Say hello."}]
    answer = client.messages.create(model="claude-sonnet-4-6", max_tokens=200, messages=question)
    print(answer.content[0].text)
