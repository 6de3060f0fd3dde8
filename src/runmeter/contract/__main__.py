"""Prints the JSON Schema of a record: `python -m runmeter.contract`."""

import json

from pydantic import TypeAdapter

from runmeter.contract.wire import Record

if __name__ == "__main__":
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    print(json.dumps(schema | TypeAdapter(Record).json_schema(), indent=2))
