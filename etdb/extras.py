"""Import the packages that only some features need."""

from importlib import import_module
from types import ModuleType

from etdb.errors import MissingExtraError


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise an error that says how to install its extra."""
    try:
        return import_module(module)
    except ImportError as error:
        raise missing(module, extra, str(error)) from error


def missing(module: str, extra: str, why: str = "it is not installed") -> MissingExtraError:
    return MissingExtraError(
        f"this needs {module.partition('.')[0]}, which cannot be imported ({why}). "
        f'In your clone of etdb, run: pip install ".[{extra}]"'
    )
