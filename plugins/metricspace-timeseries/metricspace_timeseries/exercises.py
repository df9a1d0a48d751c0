"""What to run so that this plugin's wheel carries its machine code."""

import numpy as np

from metricspace.precompile import search_every_way


def searches() -> None:
    walks = np.random.default_rng(0).normal(size=(150, 12, 2)).cumsum(axis=1)
    one_channel = np.ascontiguousarray(walks[:, :, 0])
    uneven = [series[number % 3 :] for number, series in enumerate(one_channel)]
    for series in (one_channel, one_channel.astype(np.float32), uneven):
        for metric in ("dtw", "msm"):
            search_every_way(series, metric, ["auto"])
    search_every_way(walks, "dtw", ["auto"])
