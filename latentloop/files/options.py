"""What a user may have to say about a table because the file itself cannot."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TableOptions:
    """Choices between two readings of a file. `None` leaves each to the file's own evidence."""

    decimal: str | None = None
    day_first: bool | None = None
    sheet: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"the decimal mark must be '.' or ',', not {self.decimal!r}")
