"""Finds and reads scenario files. It imports no maths, so that listing them is quick."""

import tomllib
from pathlib import Path
from typing import Any

BUNDLED = Path(__file__).parent / "bundled"
MAX_FILE_BYTES = 2**20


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


def read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None
