"""Compiles this plugin into its wheel, where the build can import metricspace."""

import importlib.util

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def get_build_hook() -> type:
    if importlib.util.find_spec("metricspace") is None:
        return BuildHookInterface
    from metricspace.precompile.hook import PrecompileHook

    return PrecompileHook
