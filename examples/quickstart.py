"""Meter one turn of an agent. The model's replies are simulated, so no API key is needed.

runmeter dev -- python examples/quickstart.py
"""

from runmeter import Meter, Usage

meter = Meter(service="support-bot")  # sends to $RUNMETER_URL


def ask_model(prompt: str) -> dict[str, object]:
    """Stands in for `client.chat.completions.create(...)`."""
    return {
        "object": "chat.completion",
        "model": "gpt-4o-mini",
        "choices": [{"message": {"content": "Your order ships today."}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 1200, "completion_tokens": 80, "total_tokens": 1280},
    }


with meter.run("triage", customer="acme", user="u-17", labels={"team": "support"}) as run:
    with run.model_call("openai", "gpt-4o-mini") as call:
        call.record(ask_model("Where is my order?"))  # keeps the counts, not the text

    with run.tool_call():
        pass  # look up the order

    with run.child("search") as search, search.model_call("openai", "gpt-4o-mini") as call:
        call.record(Usage(input_tokens=300, output_tokens=20))

    run.verified(True)

print(f"Run {run.key} used {run.usage.input_tokens} + {run.usage.output_tokens} tokens itself.")
if flushed := meter.flush():
    print(f"Delivery is {flushed.status}.")
else:
    print("Nothing was stored, because RUNMETER_URL is not set.")
