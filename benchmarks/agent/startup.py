"""How long a new process takes to import runmeter, or to run a command."""

import time
from collections.abc import Iterator
from statistics import median

from benchmarks.lab import Lab, python
from benchmarks.pipeline import Pipeline
from benchmarks.report import Figure, figures

_PROGRAMS = {
    "Python alone": ("-c", "pass"),
    "`import runmeter`": ("-c", "import runmeter"),
    "`from runmeter import Meter`": ("-c", "from runmeter import Meter"),
    "The same, then one run delivered to Kafka": (
        "-c",
        "from runmeter import Meter; meter = Meter(); run = meter.run('agent'); run.end();"
        "assert run.flush().status == 'complete'",
    ),
    "For comparison: importing the OpenTelemetry SDK and its OTLP encoder": (
        "-c",
        "import opentelemetry.sdk.trace.export, opentelemetry.exporter.otlp.proto.common"
        ".trace_encoder",
    ),
    "`runmeter --help`": ("-m", "runmeter", "--help"),
    "`runmeter prices list`": ("-m", "runmeter", "prices", "list"),
}


def report(lab: Lab) -> Iterator[str]:
    with Pipeline.new(lab) as pipeline:

        def elapsed_ms(arguments: tuple[str, ...]) -> float:
            python(*arguments, env=pipeline.env)  # so that its bytecode is there
            began = time.perf_counter()
            python(*arguments, env=pipeline.env)
            return 1000 * (time.perf_counter() - began)

        yield figures(
            *(
                Figure(name, median(elapsed_ms(arguments) for _ in range(lab.repeats)), "ms")
                for name, arguments in _PROGRAMS.items()
            )
        )
    yield "Each is a whole process, from its start to its exit."
