"""Meters other libraries through the public `Run` API.

`clients` hooks the providers' SDKs. `langchain`, `pydantic_ai`, `openai_agents` and
`opentelemetry` each hook one framework, and import it. They all find their run through `scopes`,
and agree through `count_once` on which of them counts a call.
"""
