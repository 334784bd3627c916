"""Messages as topics and flat JSON."""

from typing import Any
from urllib.parse import quote, unquote

import msgspec

from latentloop.bus.messages import KINDS, Message, Rejected, Tags

DEFAULT_PREFIX = "latentloop"
MAX_PAYLOAD_BYTES = 8 * 2**20

_KIND_NAMES = {kind: name for name, kind in KINDS.items()}
TAG_FIELDS = {
    kind: [field.name for field in msgspec.structs.fields(kind) if field.type == Tags]
    for kind in KINDS.values()
}
_SCALAR_FIELDS = {
    kind: set(kind.__struct_fields__) - set(tags) for kind, tags in TAG_FIELDS.items()
}
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


def topic(prefix: str, unit: str | None, kind: str) -> str:
    """`<prefix>/<unit>/<kind>`, for every unit if `unit` is None. A unit's name stays one level."""
    if not prefix or prefix[0] in "/$" or "+" in prefix or "#" in prefix:
        raise ValueError(
            f"the topic prefix {prefix!r} must be text without +, # or a leading / or $"
        )
    return f"{prefix}/{'+' if unit is None else quote(unit, safe='')}/{kind}"


def flatten(message: Message) -> dict[str, Any]:
    """The message's JSON object, with one top-level key for each tag."""
    flat = {"kind": _KIND_NAMES[type(message)], **msgspec.structs.asdict(message)}
    for field in TAG_FIELDS[type(message)]:
        for tag, value in flat.pop(field).items():
            flat[f"{field}_{tag}"] = value
    return flat


def encode(message: Message) -> bytes:
    return msgspec.json.encode(flatten(message))


def decode(topic_name: str, payload: bytes) -> Message:
    """Read and validate a message. Keys that this version does not know are ignored."""
    levels = topic_name.split("/")
    kind = KINDS.get(levels[-1])
    if kind is None or len(levels) < 3:
        raise Rejected("the topic names no kind of message")
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise Rejected(f"{len(payload)} bytes is over the limit of {MAX_PAYLOAD_BYTES}")
    try:
        message = msgspec.convert(_nest(kind, _decode_object(payload)), kind)
    except (ValueError, RecursionError) as error:
        raise Rejected(str(error)[:300]) from None
    if message.unit != unquote(levels[-2]):
        raise Rejected(f"the payload's unit {message.unit[:80]!r} is not the topic's")
    return message


def _nest(kind: type[Message], flat: dict[str, Any]) -> dict[str, Any]:
    scalars = _SCALAR_FIELDS[kind]
    tags: dict[str, dict[str, Any]] = {field: {} for field in TAG_FIELDS[kind]}
    nested: dict[str, Any] = dict(tags)
    for key, value in flat.items():
        if key in scalars:
            nested[key] = value
        else:
            field, _, tag = key.partition("_")
            if field in tags:
                tags[field][tag] = value
    return nested
