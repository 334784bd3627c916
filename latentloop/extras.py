"""Libraries that are installed only on request."""

from importlib.util import find_spec


def require(library: str, extra: str, purpose: str, error: type[Exception] = ValueError) -> None:
    if find_spec(library) is None:
        raise error(f"{purpose} needs {library}: pip install 'latentloop[{extra}]'")
