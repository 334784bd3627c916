"""The topic reference and the AsyncAPI document, generated from the message types.

`python -m latentloop.views.topics docs` refreshes both files in docs/.
"""

import inspect
import json
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import msgspec

from latentloop.bus import wire
from latentloop.bus.messages import KINDS, Message

Schema = dict[str, Any]

HEADER = {
    "kind": "The last level of the topic.",
    "v": "The version of the message format.",
    "unit": "The unit's name, as it is. In the topic it is percent-encoded.",
    "run": "Names one run of the unit. Services ignore the messages of other runs.",
    "source": "The sender's role.",
    "seq": "Counts a source's messages of every kind from 1; 0 is outside the sequence.",
    "after_source": "With `after_seq`, the message that this one rests on.",
    "after_seq": "That message's `seq`, or 0.",
    "step": "The sample at which it was said. Times the unit's `sample_time`, the plant's time.",
    "ts": "When it was sent, in milliseconds since 1970 (UTC).",
}
_SCHEMAS = "#/components/schemas/"
_TAG = {"type": ["number", "null"]}


def asyncapi() -> Schema:
    """An AsyncAPI 3.0 document, from the point of view of a program that listens."""
    schemas = _schemas()
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "latentloop",
            "version": version("latentloop"),
            "description": "What a unit's plant, monitor and controller say to each other. "
            f"The topics start with `{wire.DEFAULT_PREFIX}` unless `--prefix` says otherwise.",
        },
        "defaultContentType": "application/json",
        "servers": {
            "local": {"host": "127.0.0.1:1883", "protocol": "mqtt", "protocolVersion": "3.1.1"}
        },
        "channels": {name: _channel(name) for name in _kinds()},
        "operations": {name: _operation(name, kind) for name, kind in _kinds().items()},
        "components": {
            "messages": {
                name: {"name": name, "payload": {"$ref": _SCHEMAS + kind.__name__}}
                for name, kind in _kinds().items()
            },
            "schemas": schemas,
        },
    }


def reference() -> str:
    """The same facts as a Markdown page."""
    schemas = _schemas()
    kinds = [
        {
            "name": name,
            "sender": wire.SENDERS.get(name, "any"),
            **_delivery(kind),
            **_described(schemas.pop(kind.__name__)),
        }
        for name, kind in _kinds().items()
    ]
    sample = _schemas()["Sample"]["properties"]
    header = [
        (key, "text" if key == "kind" else _type(sample[key]), HEADER.get(key, ""))
        for key in ("kind", *Message.__struct_fields__)
    ]
    parts = [{"name": name, **_described(schema, ())} for name, schema in schemas.items()]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("latentloop.views"), trim_blocks=True, lstrip_blocks=True
    )
    return templates.get_template("topics.md").render(kinds=kinds, header=header, parts=parts)


def documents() -> dict[str, str]:
    """Each file's name and text."""
    return {"topics.md": reference(), "asyncapi.json": json.dumps(asyncapi(), indent=1) + "\n"}


def _kinds() -> dict[str, type[Message]]:
    """By sender, in the order of cause and effect, and then by name."""
    first = list(wire.SENDERS)
    return {name: KINDS[name] for name in [*first, *sorted(KINDS.keys() - set(first))]}


def _schemas() -> dict[str, Schema]:
    _, schemas = msgspec.json.schema_components(_kinds().values(), ref_template=_SCHEMAS + "{name}")
    for schema in schemas.values():
        schema["description"] = inspect.cleandoc(schema.get("description", ""))
    for kind in KINDS.values():
        schema = schemas[kind.__name__]
        keys = schema["properties"]
        for field in wire.TAG_FIELDS[kind]:
            del keys[field]
            schema.setdefault("patternProperties", {})[f"^{field}_"] = _TAG
        for key, meaning in HEADER.items():
            keys[key]["description"] = meaning
        schema["required"] = ["unit", *schema["required"]]
    return schemas


def _channel(name: str) -> Schema:
    return {
        "address": f"{wire.DEFAULT_PREFIX}/{{unit}}/{name}",
        "parameters": {"unit": {"description": "The unit's name, percent-encoded."}},
        "messages": {name: {"$ref": f"#/components/messages/{name}"}},
    }


def _operation(name: str, kind: type[Message]) -> Schema:
    return {
        "action": "receive",
        "channel": {"$ref": f"#/channels/{name}"},
        "bindings": {"mqtt": _delivery(kind)},
    }


def _delivery(kind: type[Message]) -> Schema:
    # The quality of service goes by the kind alone, so a message with no content will do.
    blank = kind(**{field.name: None for field in msgspec.structs.fields(kind) if field.required})  # type: ignore[arg-type]
    return {"qos": wire.quality_of_service(blank), "retain": kind.retained}


def _described(schema: Schema, leave_out: Any = HEADER) -> Schema:
    keys = [
        (key, _type(part), "required" if key in schema["required"] else _default(part))
        for key, part in schema["properties"].items()
        if key not in leave_out
    ]
    tags = [(f"{key[1:]}<tag>", _type(_TAG), "") for key in schema.get("patternProperties", ())]
    return {"text": schema["description"], "rows": keys + tags}


def _default(schema: Schema) -> str:
    return f"`{json.dumps(schema['default'])}`" if "default" in schema else ""


def _type(schema: Schema) -> str:
    if "$ref" in schema:
        name = schema["$ref"].removeprefix(_SCHEMAS)
        return f"[{name}](#{name.lower()})"
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if "anyOf" in schema:
        return " or ".join(map(_type, schema["anyOf"]))
    kind = schema.get("type", "any")
    if isinstance(kind, list):
        return " or ".join(kind)
    if kind == "array" and "items" in schema:
        return f"list of {_type(schema['items'])}"
    if (schema.get("minimum"), schema.get("maximum"), kind) == (0, 1, "integer"):
        return "0 or 1"
    return "text" if kind == "string" else kind


if __name__ == "__main__":
    for file_name, text in documents().items():
        (Path(sys.argv[1]) / file_name).write_text(text, encoding="utf-8", newline="\n")
