"""Libraries that are installed only on request."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec


def require(library: str, extra: str, purpose: str, error: type[Exception] = ValueError) -> None:
    if find_spec(library) is None:
        raise error(f"{purpose} needs {library}: pip install 'latentloop[{extra}]'")


@contextmanager
def needing_sklearn(purpose: str, error: type[Exception] = ValueError) -> Iterator[None]:
    """For imports of which only some lead to scikit-learn."""
    try:
        yield
    except ModuleNotFoundError as missing:
        if (missing.name or "").partition(".")[0] != "sklearn":
            raise
        raise error(f"{purpose} needs scikit-learn: pip install 'latentloop[sklearn]'") from None
