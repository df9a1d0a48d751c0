"""Pickles a `compiled` function that another process could not import, as a notebook's is."""

from __future__ import annotations

import io
import pickle
import sys
from typing import Any

import cloudpickle


def is_importable(function: Any) -> bool:
    found: Any = None if function.__module__ == "__main__" else sys.modules.get(function.__module__)
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is function


def reduced(function: Any) -> Any:
    """Return what ``__reduce__`` should, whichever pickler is asking."""
    if is_importable(function):
        return function.__qualname__

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if type(value) is not type(function) or is_importable(value):
                return super().reducer_override(value)
            # In two steps, so that functions may refer to each other in a circle.
            state = value.py_func, value.options
            return object.__new__, (type(value),), state, None, None, _set_up

    Pickler(file := io.BytesIO()).dump(function)
    return pickle.loads, (file.getvalue(),)


def _set_up(function: Any, state: tuple[Any, ...]) -> None:
    function.__init__(*state)
