"""Tests that `crossboot schema` documents every field."""

from tests.support.cli import run_crossboot


def iterate_properties(schema, path=""):
    """Yield the path and the schema of every property in `schema`, except in `if` conditions."""
    if isinstance(schema, list):
        for index, item in enumerate(schema):
            yield from iterate_properties(item, f"{path}/{index}")
    elif isinstance(schema, dict):
        for name, property_schema in schema.get("properties", {}).items():
            yield f"{path}/properties/{name}", property_schema
        for keyword, value in schema.items():
            if keyword != "if":
                yield from iterate_properties(value, f"{path}/{keyword}")


def test_every_schema_property_has_description():
    properties = dict(iterate_properties(run_crossboot("schema").json))

    assert "/$defs/FleetSpec/properties/driftInterval" in properties
    assert "/$defs/ConsoleSpec/properties/token/properties/ssm" in properties
    assert [path for path, schema in properties.items() if not schema.get("description")] == []
