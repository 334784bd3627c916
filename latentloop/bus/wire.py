"""Messages as topics and flat JSON."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote

import msgspec

from latentloop.bus.messages import KINDS, Message, Rejected, Resend, Role, Status, Tags
from latentloop.bus.messages.plant import MAX_TAGS

DEFAULT_PREFIX = "latentloop"
MAX_PAYLOAD_BYTES = 8 * 2**20
MAX_NESTING = 32
MAX_KEYS = 5 * MAX_TAGS

# A broker's access rules go by topic, so a kind on its topic must not speak for another role.
SENDERS: dict[str, Role] = {
    **dict.fromkeys(("unit", "sample", "batch", "lab"), "plant"),
    **dict.fromkeys(("model", "health", "verdict", "request"), "monitor"),
    **dict.fromkeys(("setpoint", "command", "hold"), "controller"),
}

# Only the layouts of payloads up to this size are remembered, which bounds their memory.
_USUAL_BYTES = 4096
_TOO_DEEP = f"the depth of nesting is over the limit of {MAX_NESTING}"
TAG_FIELDS = {
    kind: [field.name for field in msgspec.structs.fields(kind) if field.type == Tags]
    for kind in KINDS.values()
}
_SCALAR_FIELDS = {
    kind: set(kind.__struct_fields__) - set(tags) for kind, tags in TAG_FIELDS.items()
}
# numpy's scalars pass in memory and in a journal, so they must not stop a process here.
_encode_object = msgspec.json.Encoder(enc_hook=lambda number: number.item()).encode
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


@lru_cache(maxsize=32_768)
def topic(prefix: str, unit: str | None, kind: str) -> str:
    """`<prefix>/<unit>/<kind>`, for every unit if `unit` is None. A unit's name stays one level."""
    if not prefix or prefix[0] in "/$" or "+" in prefix or "#" in prefix:
        raise ValueError(
            f"the topic prefix {prefix!r} must be text without +, # or a leading / or $"
        )
    return f"{prefix}/{'+' if unit is None else quote(unit, safe='')}/{kind}"


def unit_of(topic_name: str) -> str:
    return unquote(topic_name.rpartition("/")[0].rpartition("/")[2])


def flatten(message: Message) -> dict[str, Any]:
    """The message's JSON object, with one top-level key for each tag."""
    flat = {"kind": message.kind(), **msgspec.structs.asdict(message)}
    for field in TAG_FIELDS[type(message)]:
        for tag, value in flat.pop(field).items():
            flat[f"{field}_{tag}"] = value
    return flat


def quality_of_service(message: Message) -> int:
    """Receivers ask again for what they miss, so the frequent kinds skip QoS 1's round trip."""
    return int(not message.every_tick and not isinstance(message, (Status, Resend)))


def encode(message: Message) -> bytes:
    return _encode_object(flatten(message))


def decode(topic_name: str, payload: bytes) -> Message:
    """Read and validate a message. Keys that this version does not know are ignored."""
    levels = topic_name.split("/")
    kind = KINDS.get(levels[-1])
    if kind is None or len(levels) < 3:
        raise Rejected("the topic names no kind of message")
    flat = read_json(payload, _decode_object)
    if len(flat) > MAX_KEYS:
        raise Rejected(f"{len(flat)} keys is over the limit of {MAX_KEYS}")
    try:
        message = msgspec.convert(_nest(kind, flat, len(payload) <= _USUAL_BYTES), kind)
    except ValueError as error:
        raise Rejected(str(error)[:300]) from None
    if message.unit != unquote(levels[-2]):
        raise Rejected(f"the payload's unit {message.unit[:80]!r} is not the topic's")
    return message


def read_json(payload: bytes, parse: Callable[[bytes], Any] = msgspec.json.decode) -> Any:
    """A payload's JSON, if it is within the limits of size and nesting."""
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise Rejected(f"{len(payload)} bytes is over the limit of {MAX_PAYLOAD_BYTES}")
    try:
        value = parse(payload)
    except ValueError as error:
        raise Rejected(str(error)[:300]) from None
    except RecursionError:
        raise Rejected(_TOO_DEEP) from None
    if payload.count(b"[") + payload.count(b"{") > MAX_NESTING:
        level = [value] if isinstance(value, dict | list) else []
        for _ in range(MAX_NESTING):
            inner = (each.values() if isinstance(each, dict) else each for each in level)
            level = [part for each in inner for part in each if isinstance(part, dict | list)]
        if level:
            raise Rejected(_TOO_DEEP)
    return value


def _nest(kind: type[Message], flat: dict[str, Any], usual: bool) -> dict[str, Any]:
    """Gather the tags' keys under their fields. A sender's `usual` keys are sorted out once."""
    flat.pop("kind", None)  # the topic says it
    if TAG_FIELDS[kind]:
        layout = (_known_layout if usual else _layout)(kind, tuple(flat))
        flat |= {field: {tag: flat[key] for tag, key in keys} for field, keys in layout}
    return flat


def _layout(kind: type[Message], keys: tuple[str, ...]) -> list[tuple[str, list[tuple[str, str]]]]:
    """The fields that the keys belong to, each with its tags and their keys."""
    fields: dict[str, list[tuple[str, str]]] = {}
    for key in keys:
        field, _, tag = key.partition("_")
        if field in TAG_FIELDS[kind] and key not in _SCALAR_FIELDS[kind]:
            fields.setdefault(field, []).append((tag, key))
    return list(fields.items())


_known_layout = lru_cache(maxsize=1024)(_layout)
