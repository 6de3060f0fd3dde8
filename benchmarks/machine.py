"""The hardware and versions that the figures belong to."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.database import SETTINGS
from benchmarks.lab import Lab
from benchmarks.report import table
from runmeter.local.programs import kafka_jars

_LIBRARIES = ("runmeter", "faust-streaming", "aiokafka", "asyncpg", "pydantic", "opentelemetry-sdk")


def describe(lab: Lab) -> str:
    postgres = (lab.postgres.data_dir / "PG_VERSION").read_text().strip()
    kafka = next(kafka_jars().glob("kafka-clients-*")).stem.removeprefix("kafka-clients-")
    memory_gib = psutil.virtual_memory().total / 2**30
    return table(
        ["Setting", "Value"],
        {
            "Machine": f"{_processor()}, {psutil.cpu_count()} cores, {memory_gib:.0f} GiB, "
            f"{platform.system()}; everything runs on it",
            "PostgreSQL": ", ".join([postgres, *(f"{k}={v}" for k, v in SETTINGS.items())]),
            "Apache Kafka": f"{kafka}, one broker",
            "Python": platform.python_version(),
            "Libraries": ", ".join(f"{name} {version(name)}" for name in _LIBRARIES),
            "Work": f"{lab.scale:.0%} of the full size; medians are of {lab.repeats}",
        }.items(),
    )


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return name[1] if name else platform.machine()
