"""What all messages share."""

from functools import cache
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

Role = Literal["plant", "monitor", "controller", "observer"]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Flag = Annotated[int, Meta(ge=0, le=1)]
Name = Annotated[str, Meta(min_length=1, max_length=200)]

# On the wire a field `y` of this type becomes one key `y_<tag>` for each tag.
Tags = dict[str, float | None]


class Rejected(ValueError):
    """A message that cannot be used. Its receiver counts it, reports it and goes on."""


class Message(Struct, kw_only=True, tag_field="kind", tag=str.lower):
    """The header. Services set `step`; the bus fills in the rest as it sends."""

    # No kind has subclasses, so busy paths test `type(message) is`, which is several times quicker.
    retained: ClassVar[bool] = False
    every_tick: ClassVar[bool] = False

    v: Literal[1] = 1
    unit: str = ""
    run: str = ""
    source: Role = "observer"
    seq: Count = 0  # counts a source's messages of every kind from 1; 0 is outside the sequence
    after_source: Role = "observer"  # with after_seq, the message that this one rests on
    after_seq: Count = 0
    step: Count = 0
    ts: Count = 0  # epoch milliseconds

    @classmethod
    @cache
    def kind(cls) -> str:
        return cls.__name__.lower()


class Event(Message, kw_only=True):
    """Something that happened. An alarm comes with `active` 1 and is cleared with `active` 0."""

    code: Name
    text: str
    level: Literal["info", "warning", "alarm"] = "info"
    active: Flag = 1
    tag: str = ""
