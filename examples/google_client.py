"""Meter a Google GenAI client. It needs GOOGLE_API_KEY.

runmeter dev -- python examples/google_client.py
"""

from google import genai

from runmeter import Meter

meter = Meter(service="support-bot")
client = meter.instrument(genai.Client())

with meter.run("triage", customer="acme"):
    print(client.models.generate_content(model="gemini-2.5-flash", contents="Say hello.").text)
