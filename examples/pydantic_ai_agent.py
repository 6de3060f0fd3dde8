"""Meter a Pydantic AI agent. It needs OPENAI_API_KEY.

runmeter dev -- python examples/pydantic_ai_agent.py
"""

from pydantic_ai import Agent

from runmeter import Meter
from runmeter.producers.integrations.pydantic_ai import MeterCapability

meter = Meter(service="support-bot")
agent = Agent("openai:gpt-4o-mini", name="weather", capabilities=[MeterCapability(meter)])


@agent.tool_plain
def get_weather(city: str) -> str:
    return f"It is sunny in {city}."


print(agent.run_sync("What is the weather in Oslo?").output)
