"""Views of metrics between sequences of symbols."""

from __future__ import annotations

import math
import numbers
from typing import Any, ClassVar, Literal

import attrs
import numpy as np

import metricspace as ms
from metricspace.views import bounds
from metricspace.views.view import Layout, View

_SYMBOL = np.dtype(np.uint32)
_FORMS = {
    "edits": bounds.EDITS,
    "per_longer": bounds.PER_LONGER,
    "per_total": bounds.PER_TOTAL,
    "jaro_winkler": bounds.JARO,
}


def code_points(text: str) -> np.ndarray:
    """Return a string's characters as a read-only uint32 array, lone surrogates included."""
    # This codec writes in the machine's byte order, after a mark.
    return np.ndarray(len(text), _SYMBOL, text.encode("utf-32", "surrogatepass"), _SYMBOL.itemsize)


def _cost(view: Any, field: Any, value: Any) -> None:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise ms.InvalidValueError(f"{field.name} must be finite and not negative, not {value!r}")


@attrs.frozen(kw_only=True)
class Symbols(View):
    """The distance is at least what the symbols that two rows do not share cost, in any order.

    It enables ``words``. Rows and queries are `Ragged` uint32, such as `code_points`. Of the
    symbols left unmatched, as many as possible are paired up as substitutions, and the rest are
    insertions (in the item) or deletions (in the query).

    Parameters
    ----------
    form
        ``"edits"``: the bound is that cost. ``"per_longer"``, ``"per_total"``: it is divided by
        the longer length, or by both lengths together. ``"jaro_winkler"``: the distance is at
        least Jaro-Winkler's with this `prefix_weight`, less 1e-12, and the costs are not used.
    substitution, insertion, deletion
        The least that each can cost.
    prefix_weight
        What each of up to four equal leading symbols is worth to Jaro-Winkler.
    exact
        The costs are whole, and the kernel divides their sum once at most, so rounding never puts
        a distance below its bound. Ties are then ruled out unmeasured. Otherwise, bounds are
        lowered by the metric's tolerance.
    """

    form: Literal["edits", "per_longer", "per_total", "jaro_winkler"] = "edits"
    substitution: float = attrs.field(default=1.0, validator=_cost)
    insertion: float = attrs.field(default=1.0, validator=_cost)
    deletion: float = attrs.field(default=1.0, validator=_cost)
    prefix_weight: float = attrs.field(default=0.0, validator=_cost)
    exact: bool = False

    name: ClassVar[str] = "symbols"
    layout = Layout(ragged=True, stored=(np.uint32,), query=np.uint32)

    def __attrs_post_init__(self) -> None:
        if self.form not in _FORMS:
            raise ms.InvalidValueError(f"form must be one of {list(_FORMS)}, not {self.form!r}")

    def rule(self, tolerance: float) -> np.ndarray:
        """Return the view as the array that `metricspace.views.bounds` takes."""
        rule, safe = np.zeros(bounds.RULE_SIZE), 1.0 if self.exact else max(1.0 - tolerance, 0.0)
        rule[bounds.FORM], rule[bounds.PREFIX_WEIGHT] = _FORMS[self.form], self.prefix_weight
        rule[bounds.INSERTION], rule[bounds.DELETION] = safe * self.insertion, safe * self.deletion
        # A deletion and an insertion can stand in for a substitution.
        rule[bounds.SUBSTITUTION] = safe * min(self.substitution, self.insertion + self.deletion)
        return rule


@attrs.frozen(kw_only=True)
class Alignments(Symbols):
    """`Symbols` that match only in order, as in an edit distance. It also enables ``subsequences``.

    The distance is at least the cost of the cheapest edits from the query to the item, in any
    `form` but ``"jaro_winkler"``.

    Parameters
    ----------
    transposes
        Two neighboring symbols may also be swapped, for at least the cost of a substitution.
    """

    transposes: bool = False

    name: ClassVar[str] = "alignments"

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.form == "jaro_winkler":
            raise ms.InvalidValueError("Jaro-Winkler matches symbols out of order; use Symbols")

    def rule(self, tolerance: float) -> np.ndarray:
        rule = super().rule(tolerance)
        rule[bounds.IN_ORDER], rule[bounds.TRANSPOSES] = True, self.transposes
        return rule
