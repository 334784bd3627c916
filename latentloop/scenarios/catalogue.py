"""Finds and reads scenario files. It imports no maths, so that listing them is quick."""

import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

BUNDLED = Path(__file__).parent / "bundled"
MAX_FILE_BYTES = 2**20
SUFFIX = ".scenario.toml"

# What people type that TOML does not take, by a pattern in the line at fault.
_SLIPS = {
    "[\u2018\u2019\u201c\u201d\u201e]": 'use straight quotes (")',
    "[\u2212\u2013]": "use a plain minus sign (-)",
    "[\u00a0\u202f\u200b\u3000]": "it has a space that is not a plain one",
    r"=\s*-?\d+,\d": "write numbers with a decimal point and no thousands separator",
    r"[=\[,]\s*-?(\.\d|\d+\.(?!\d))": "a decimal point needs a digit on each side",
    r"=\s*(True|False|TRUE|FALSE)": "write true or false in small letters",
    r"=\s*[A-Za-z]": "put text in quotes",
    r"^\s*(;|//)": "a comment begins with #",
    r"^\s*\w+\s*:": "write key = value",
}


def bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUNDLED.glob("*.toml"), key=lambda p: p.stem)}


def locate(scenario: str | Path) -> Path:
    """The file for a bundled scenario's name, or for a path."""
    if isinstance(scenario, str) and scenario.lower() in bundled():
        return bundled()[scenario.lower()]
    if not Path(scenario).is_file():
        raise ValueError(
            f"{str(scenario)!r} is neither a file nor a bundled scenario ({', '.join(bundled())})"
        )
    return Path(scenario)


def gather(scenarios: list[str]) -> list[str | Path]:
    """Every bundled scenario if none is named. A folder stands for its `*.scenario.toml` files."""
    found: list[str | Path] = []
    for scenario in scenarios or bundled():
        if Path(scenario).is_dir() and scenario.lower() not in bundled():
            if not (files := sorted(Path(scenario).rglob(f"*{SUFFIX}"))):
                raise ValueError(f"the folder {scenario} holds no *{SUFFIX} file")
            found += files
        else:
            locate(scenario)
            found.append(scenario)
    return found


def scenario_name(path: Path) -> str:
    return path.stem.removesuffix(".scenario")


def new_folder(parent: Path, name: str) -> Path:
    """Make `<name>-1`, or the next that is free: earlier results are never written over."""
    parent.mkdir(parents=True, exist_ok=True)
    number = 0
    while True:
        number += 1
        with suppress(FileExistsError):
            (folder := parent / f"{file_name(name)}-{number}").mkdir()
            return folder


def file_name(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name)[:50]


def read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
    try:
        text = path.read_text(encoding="utf-8-sig")
        if "\0" in text:  # UTF-16 with no byte-order mark
            raise UnicodeError
        return tomllib.loads(text)
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}{_slip(text, str(error))}") from None


def _slip(text: str, error: str) -> str:
    if not (number := re.search(r"at line (\d+)", error)):
        return ""
    line = text.split("\n")[int(number[1]) - 1]
    if "overwrite" in error or "twice" in error:
        return f" in {line[:80]!r}; it is given twice"
    hints = (f"; {hint}" for pattern, hint in _SLIPS.items() if re.search(pattern, line[:200]))
    return f" in {line[:80]!r}{next(hints, '')}"
