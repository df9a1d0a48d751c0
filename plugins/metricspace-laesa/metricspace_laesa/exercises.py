"""What to run so that this plugin's wheel carries its machine code."""

import numpy as np

from metricspace.precompile import search_every_way


def searches() -> None:
    search_every_way(np.random.default_rng(0).random((200, 3)), "euclidean", ["laesa"])
