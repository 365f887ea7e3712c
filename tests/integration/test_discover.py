"""`rpc.discover`: the document is complete, and says what the server really checks."""

import json
import re

import jsonschema
import pytest
from harness import ROOT, RpcError, run

SAMPLES = [True, -1, 0, 1, 1.5, 2**24, 2**24 + 1, 2**31 - 1, 2**31, 2**53 - 1, 2**53, "", "text",
           "0x1f", "0X1F", "0x", "0x" + "f" * 16, "0x" + "f" * 17, "1f", "names", "cfi", {},
           {"a": "b"}, {"a": 1}, {"from": "0x1", "to": 2}, {"from": "0x1"},
           {"from": 1, "to": 2, "by": 1}]


@pytest.fixture
def methods(client):
    return client.call("rpc.discover")["methods"]


def complaint(client, method, **parameters):
    with pytest.raises(RpcError) as failure:
        client.call(method, **parameters)
    return failure.value.message


def test_every_method_and_parameter_is_there_and_described(client, methods):
    names = complaint(client, "?").partition("the methods are ")[2].split(", ")
    assert [method["name"] for method in methods] == names
    for method in methods:
        assert method.get("summary") and method["result"].get("description"), method["name"]
        assert [each["name"] for each in method["params"] if not each.get("description")] == []
        taken = complaint(client, method["name"], unknown=1).partition("it takes")[2]
        assert sorted(each["name"] for each in method["params"]) == sorted(
            re.findall(r'"(\w+)"', taken))
        required = [each["required"] for each in method["params"]]
        assert required == sorted(required, reverse=True)
        if any(required):
            assert f'needs "{method["params"][0]["name"]}"' in complaint(client, method["name"])


def test_the_document_passes_the_published_meta_schema(client):
    openrpc, schemas = json.loads(run(
        "node", "-p", "JSON.stringify([require('@open-rpc/meta-schema').openrpcDocument,"
        "require('@json-schema-tools/meta-schema').jsonSchema])", cwd=ROOT / "tests" / "node"))
    # As one schema, since releases of jsonschema differ in how they go from one to another.
    inner = "#/definitions/jsonSchema"
    openrpc = json.loads(re.sub(r'(?<="\$ref": ")https://meta\.json-schema\.tools/?#?', inner,
                                json.dumps(openrpc)))
    del schemas["$id"], schemas["$schema"]
    openrpc["definitions"]["jsonSchema"] = json.loads(
        json.dumps(schemas).replace('"$ref": "#', f'"$ref": "{inner}'))
    assert '"$ref": "http' not in json.dumps(openrpc)
    validator = jsonschema.Draft7Validator(openrpc)
    document = client.call("rpc.discover")
    validator.validate(document)
    document["methods"][0]["params"][0]["schema"]["type"] = "text"
    assert not validator.is_valid(document)


def test_each_schema_accepts_just_what_the_server_does(client, methods):
    """Parameters are checked in order, so an unknown last one keeps the method from running."""
    for method in methods:
        for parameter in method["params"]:
            schema = parameter["schema"]
            jsonschema.Draft7Validator.check_schema(schema)
            validator = jsonschema.Draft7Validator(schema)
            values = [*SAMPLES, *schema.get("enum", []), [], *([each] for each in SAMPLES)]
            if 0 < (limit := schema.get("maxItems", 0)) <= 1000:
                values += [[each] * (limit + 1) for each in ("cfi", 1)] + [["cfi"] * limit]
            for value in values:
                said = complaint(client, method["name"], **{parameter["name"]: value}, unknown=1)
                assert ('no parameter "unknown"' in said) == validator.is_valid(value), (
                    method["name"], value, said)
