"""Meter an Anthropic client. It needs ANTHROPIC_API_KEY.

runmeter dev -- python examples/anthropic_client.py
"""

from anthropic import Anthropic

from runmeter import Meter

meter = Meter(service="support-bot")
client = meter.instrument(Anthropic())

question = [{"role": "user", "content": "Say hello."}]
with (
    meter.run("triage", customer="acme"),
    client.messages.stream(model="claude-sonnet-4-6", max_tokens=200, messages=question) as stream,
):
    for text in stream.text_stream:
        print(text, end="")
