"""Meter an agent of the OpenAI Agents SDK. It needs OPENAI_API_KEY.

runmeter dev -- python examples/openai_agents_sdk.py
"""

from agents import Agent, Runner, function_tool, set_trace_processors

from runmeter import Meter
from runmeter.producers.integrations.openai_agents import MeterTracingProcessor

meter = Meter(service="support-bot")
# This replaces the export of traces to OpenAI. To keep that, use add_trace_processor.
set_trace_processors([MeterTracingProcessor(meter)])


@function_tool
def get_weather(city: str) -> str:
    return f"It is sunny in {city}."


agent = Agent("weather", model="gpt-4o-mini", tools=[get_weather])
print(Runner.run_sync(agent, "What is the weather in Oslo?").final_output)
