import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentloop.bus import wire
from latentloop.bus.messages import KINDS, Command, Rejected, Sample

names = st.text(min_size=1, max_size=12)
tags = st.dictionaries(names, st.none() | st.floats(allow_nan=False, allow_infinity=False))
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=5,
)


@given(unit=names, u=tags, y=tags, step=st.integers(0, 2**53))
def test_a_sample_survives_the_wire_exactly(unit, u, y, step):
    sample = Sample(unit=unit, step=step, u=u, y=y)
    assert wire.decode(wire.topic("site/a", unit, "sample"), wire.encode(sample)) == sample


def test_a_sample_is_flat_json_that_names_its_unit_and_version():
    sample = Sample(unit="column", u={"reflux": 1.5}, y={"top": float("nan")})
    flat = json.loads(wire.encode(sample))
    assert not any(isinstance(value, dict | list) for value in flat.values())
    wanted = {"kind": "sample", "v": 1, "unit": "column", "u_reflux": 1.5, "y_top": None}
    assert wanted.items() <= flat.items()


@pytest.mark.parametrize("kind", KINDS.values())
def test_no_tag_can_take_the_key_of_a_field(kind):
    for field in wire.TAG_FIELDS[kind]:
        assert "_" not in field
        assert not [name for name in kind.__struct_fields__ if name.startswith(f"{field}_")]


def test_a_units_name_stays_one_level_of_the_topic():
    assert wire.topic("latentloop", "a/b+#", "lab") == "latentloop/a%2Fb%2B%23/lab"


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b"not json", "malformed"),
        (b"[1]", "Expected `object`"),
        (b'{"unit": "a", "v": 2}', "Invalid enum value 2"),
        (b'{"unit": "a", "y_top": "high"}', "Expected `float | null`"),
        (b'{"unit": "a", "y_top": NaN}', "malformed"),
        (b'{"unit": "a", "step": -1}', ">= 0"),
        (b'{"unit": "b"}', "not the topic's"),
        (b'{"a":' * 100_000, "recursion|depth"),
        (b" " * (wire.MAX_PAYLOAD_BYTES + 1), "over the limit"),
    ],
    ids=lambda value: str(value[:24]),
)
def test_a_malformed_message_is_rejected_with_its_cause(payload, cause):
    with pytest.raises(Rejected, match=cause):
        wire.decode("latentloop/a/sample", payload)


@given(st.dictionaries(st.sampled_from([*Command.__struct_fields__, "u_x"]), json_values))
def test_any_json_gives_a_valid_message_or_a_rejection(changes):
    flat = wire.flatten(Command(unit="a", phase="watch", expires_step=1)) | changes
    try:
        message = wire.decode("latentloop/a/command", json.dumps(flat).encode())
    except Rejected:
        return
    assert wire.decode("latentloop/a/command", wire.encode(message)) == message


def test_numpys_scalars_are_sent_as_numbers():
    sample = Sample(unit="a", step=np.int64(3), y={"level": np.float64(0.5)})
    heard = wire.decode("latentloop/a/sample", wire.encode(sample))
    assert heard == Sample(unit="a", step=3, y={"level": 0.5})
