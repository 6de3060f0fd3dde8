"""What every host does. Its meter is built at import, before any fork."""

from runmeter import Meter, Usage, current_run

meter = Meter(service="host")


def call_model():
    with current_run().model_call("openai", "gpt-4o") as call:
        call.record(Usage(input_tokens=246, output_tokens=100))


def answer(agent="answer", parent=None):
    with meter.run(agent, parent=parent) as run:
        call_model()
    return run.key
