"""The probe's memory: one record of numbers and addresses, shared by Python and compiled code.

A record enters compiled code as one pointer; a tuple of arrays would be reference counted on
every call. Python fills it a `Group` of fields at a time, and keeps alive whatever the addresses
point to. An address of 0 means "none".

A *slot* is an item's place in storage. Slots rise with ids, so both break ties alike.
"""

from __future__ import annotations

import array
import hashlib
import struct
from pathlib import Path

import numpy as np

_OPERATIONS = ("blocks", "collector", "host", "layout", "measure", "probe", "runs", "sorting")
_OPERATIONS_DIGEST = hashlib.sha256(
    b"".join(Path(__file__).with_name(f"{name}.py").read_bytes() for name in _OPERATIONS)
).hexdigest()[:16]

_FIELDS: list[tuple[str, str]] = []


class Group:
    """Neighboring fields of the record: int64, or float64 where the name ends in ``:d``."""

    def __init__(self, names: str) -> None:
        fields = [(name.partition(":")[0], name.partition(":")[2] or "q") for name in names.split()]
        self.start = len(_FIELDS)
        self._pack_into = struct.Struct("".join(code for _, code in fields)).pack_into
        _FIELDS.extend(fields)

    def write(self, memory: ProbeMemory, *values: float) -> None:
        """Set these fields, in order, in one probe's memory."""
        self._pack_into(memory, 8 * self.start, *values)


CALLS, HITS = Group("calls").start, Group("hits").start
# `host` is a Python object, and `failures` its list of exceptions; the others are its methods.
HOST = Group("host failures on_aim on_measure on_bound on_convert on_invalid on_block on_pulse")
METRIC = Group("tolerance:d least:d largest:d may_stop monotone convert unit:d")
CONSTANTS = Group("constants constants_length constants_step")
KERNEL = Group("kernel focus bound block")
ITEMS = Group("item_values item_offsets item_width item_step size ids")
QUERIES = Group("query_values query_offsets query_width query_step")
SEARCH_HOST = Group("on_admit on_breach on_search on_grow on_scan scanned")
SEGMENTS = Group("segments segment_count indexed stamps stamp_count removed seen")
WORKSPACE = Group("found_distances found_slots spare_distances spare_slots capacity")
REQUEST = Group("k ties max_distance:d max_distances own_slots later_only max_calls")
FILTER = Group("mask verdicts scan scan_count")
# What a build measured, to check a search's distances against: see `Landmarks`.
LANDMARKS = Group("landmark_table landmark_columns landmark_count watched slack:d integer")
TO_LANDMARKS = Group("to_landmarks").start
# With `known`, a search measures nothing and lists what it wants: see `Rehearser`.
REHEARSAL = Group("known wanted guess:d")
WANTED_COUNT, GUESSED_PIVOT = Group("wanted_count").start, Group("guessed_pivot").start
WHOLE_GROUP = 2
"""In place of `guessed_pivot`: the search returned after a group that it had fixed beforehand."""
# The rest belongs to compiled code, and describes the query being answered.
NUMBER = Group("number").start
Group("query query_length context context_length context_step countdown second pulses")
STOPPED = Group("stopped").start
CALL_LIMIT = Group("call_limit").start
Group("watching answered final_limit:d final_slot")
OWN = Group("own").start
Group("base segment_size segment position last_number floor filtered")
Group("limit:d radius:d last_slot found ranked")
# For a plugin that uses ``njit(cache=True)``: numba's cache misses a change to the probe's
# operations, but it notices a change to an argument's type, such as this field's name.
Group(f"core_{_OPERATIONS_DIGEST}")

PROBE = np.dtype(_FIELDS, align=True)


class ProbeMemory(array.array):
    """A probe as Python holds it. A NumPy record would take microseconds to pass on each call."""

    @classmethod
    def blank(cls) -> ProbeMemory:
        return cls("q", bytes(PROBE.itemsize))

    @property
    def data(self) -> ProbeMemory:
        """Where numba looks for a record's bytes."""
        return self


# The table of segments has a row for each: these columns, then the words to call `search` with.
SEARCH, START, SIZE, WORD_COUNT, HINTS, WORDS = 0, 1, 2, 3, 4, 8
MAX_WORDS = 192
SEGMENT_WIDTH = WORDS + MAX_WORDS

UNLIMITED = np.iinfo(np.int64).max
NOT_LOOKED_UP = -1
RUNNING, OUT_OF_CALLS, FAILED = 0, 1, 2
UNKNOWN, ADMITTED, REFUSED = 0, 1, 2
