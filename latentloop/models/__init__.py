"""The maths: arrays in, arrays out; no bus and no clock."""
