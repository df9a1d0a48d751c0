"""Progress bars for long work, and the notice that comes before very long work."""

from __future__ import annotations

import logging
import sys
import time
from typing import Any

LONG_SECONDS = 60.0
_BAR_AFTER_SECONDS = 0.5
_LAP_SECONDS, _LAP_STEPS = 0.3, 3

logger = logging.getLogger("metricspace")

_last_compilation = 0.0


def note_compilation() -> None:
    """Say that code has just been compiled, so that the wait is not taken for the job's pace."""
    global _last_compilation
    _last_compilation = time.monotonic()


def _someone_is_watching() -> bool:
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    return on_terminal or "ipykernel" in sys.modules


class Progress:
    """Follows one job of about `total` units, each costing `calls_each` distance calls.

    A job that is `part_of` another shares its one notice.
    """

    def __init__(
        self,
        label: str,
        total: float,
        unit: str,
        show: bool | None,
        calls_each: float = 1.0,
        part_of: Progress | None = None,
    ) -> None:
        self.calls_each = calls_each
        self._label, self._total, self._unit, self._show = label, int(total), unit, show
        self.done = 0
        self._began = time.monotonic()
        self._lap_began, self._lap_done, self._last_pace = self._began, 0, 0.0
        self._lap_steps = 0
        self._announced, self._whole = False, part_of
        self._bar: Any = None

    def announce(self, seconds: float) -> None:
        """Log the job, once, if it is expected to take this long."""
        whole = self._whole or self
        if seconds > LONG_SECONDS and not whole._announced:
            whole._announced = True
            calls = f"{self._total * self.calls_each:,.0f}"
            message = "%s will take about %s distance calls and %.1f minutes"
            logger.warning(message, self._label, calls, seconds / 60)

    def advance(self, units: int) -> None:
        self.done += units
        now = time.monotonic()
        overdue = now - self._began > _BAR_AFTER_SECONDS
        self._lap_steps += 1
        if now - self._lap_began > _LAP_SECONDS and self._lap_steps >= _LAP_STEPS:
            # One slow lap may be a pause, so it takes two to raise the alarm.
            pace = (now - self._lap_began) / max(self.done - self._lap_done, 1)
            pace *= _last_compilation < self._lap_began
            self.announce(min(pace, self._last_pace) * (self._total - self.done))
            self._lap_began, self._lap_done, self._last_pace = now, self.done, pace
            self._lap_steps = 0
        if self._bar is not None:
            self._bar.update(units)
        elif self._show or (self._show is None and overdue and _someone_is_watching()):
            from tqdm.auto import tqdm

            self._bar = tqdm(
                desc=self._label,
                total=self._total or None,
                initial=self.done,
                unit=f" {self._unit}",
                unit_scale=True,
                leave=False,
            )

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
