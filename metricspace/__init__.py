"""Exact nearest-neighbor search over any item under any distance."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from metricspace._api import *  # noqa: F403
else:
    # The core loads at the first use of a name, so the command line starts, and can take a Ctrl-C,
    # before NumPy is imported.
    def __getattr__(name: str) -> Any:
        if name == "__all__" or not name.startswith("_"):
            api = importlib.import_module("metricspace._api")
            globals().update({each: getattr(api, each) for each in ("__all__", *api.__all__)})
        if name not in globals():
            raise AttributeError(f"module 'metricspace' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return __getattr__("__all__")
