"""A real Apache Kafka and PostgreSQL on this machine, for the demo, development and tests."""

import os

from runmeter.errors import Unavailable

if os.name != "posix":
    raise Unavailable("The local services need Linux or macOS. On Windows, use WSL.")
