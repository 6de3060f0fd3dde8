"""Meter a LangGraph agent. It needs OPENAI_API_KEY.

runmeter dev -- python examples/langgraph_agent.py
"""

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from runmeter import Meter
from runmeter.producers.integrations.langchain import MeterCallbackHandler


def get_weather(city: str) -> str:
    """Tell the weather in a city."""
    return f"It is sunny in {city}."


model = ChatOpenAI(model="gpt-4o-mini").bind_tools([get_weather])
graph = (
    StateGraph(MessagesState)
    .add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    .add_node("tools", ToolNode([get_weather]))
    .add_edge(START, "model")
    .add_conditional_edges("model", tools_condition)
    .add_edge("tools", "model")
    .compile()
)

meter = Meter(service="support-bot")
state = graph.invoke(
    {"messages": [("user", "What is the weather in Oslo?")]},
    config={"callbacks": [MeterCallbackHandler(meter, agent="weather")]},
)
print(state["messages"][-1].content)
