"""Prints the JSON Schema of a record: `python -m runmeter.contract`."""

import json

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import NamedTupleSchema

from runmeter.contract.wire import Record


class _BothForms(GenerateJsonSchema):
    def named_tuple_schema(self, schema: NamedTupleSchema) -> JsonSchemaValue:
        """Pydantic takes an object for a named tuple too, but describes only the array."""
        as_array = super().named_tuple_schema(schema)
        names = [field["name"] for field in schema["fields"]]
        as_object = {
            "type": "object",
            "properties": dict(zip(names, as_array["prefixItems"], strict=True)),
            "required": names[: as_array["minItems"]],
            "additionalProperties": False,
        }
        return {"oneOf": [as_object, as_array]}


if __name__ == "__main__":
    schema = TypeAdapter(Record).json_schema(schema_generator=_BothForms)
    print(json.dumps({"$schema": _BothForms.schema_dialect} | schema, indent=2))
