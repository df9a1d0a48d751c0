"""Columns of integers that no float holds."""

import metricspace as ms


def gower_on_large_integers() -> None:
    ms.Index([(2**60,), (2**60 + 1,)], "gower", "full").nearest((2**60,))
