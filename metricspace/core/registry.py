"""Finds metrics and algorithms by name. Built-ins arrive through the same hooks as any plugin."""

from __future__ import annotations

import copy
import copyreg
import difflib
import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
import pluggy

from metricspace.core.contracts import hookspecs
from metricspace.core.contracts.algorithm import Algorithm
from metricspace.core.contracts.metric import Metric, Origin
from metricspace.core.contracts.rows import read_only
from metricspace.core.errors import (
    InvalidTypeError,
    InvalidValueError,
    MetricSpaceError,
    PluginError,
    UnknownNameError,
    brief,
)
from metricspace.core.runtime.locks import LOADING

METRIC, ALGORITHM = "metric", "algorithm"
_TYPES = {METRIC: Metric, ALGORITHM: Algorithm}


@attrs.frozen
class Plugin:
    """One registered metric or algorithm.

    Attributes
    ----------
    kind
        ``"metric"`` or ``"algorithm"``.
    package
        The distribution that offers it, or None if a script registered it.
    source
        What was registered: the thing itself, or a factory.
    """

    kind: str
    name: str
    package: str | None
    source: Any = attrs.field(repr=False)

    @property
    def parameters(self) -> dict[str, inspect.Parameter]:
        ready = isinstance(self.source, _TYPES[self.kind])
        return {} if ready else dict(inspect.signature(self.source).parameters)

    @property
    def default(self) -> Any:
        """The metric or algorithm with its default parameters, or None if it must be given some."""
        try:
            return self.make({})
        except MetricSpaceError:
            return None

    @property
    def summary(self) -> str:
        described = self.default.summary if self.kind == METRIC and self.default else ""
        documented = "" if isinstance(self.source, Metric) else inspect.getdoc(self.source) or ""
        return described or documented.partition("\n")[0]

    @property
    def needs(self) -> str:
        """What an algorithm needs of a metric, or a metric's geometry and kind of item."""
        if (default := self.default) is None:
            return "depends on its parameters"
        return str(default.needs) if self.kind == ALGORITHM else default.geometry

    def make(self, params: dict[str, Any]) -> Any:
        ready = isinstance(self.source, _TYPES[self.kind])
        factory, params = (lambda: self.source) if ready else self.source, _frozen(params)
        try:
            made = factory(**params)
        except TypeError:
            self._refuse_wrong_names(factory, params)
            raise
        if not isinstance(made, _TYPES[self.kind]):
            raise PluginError(f"the {self.kind} factory {self.name!r} returned {brief(made)}")
        if isinstance(made, Metric):
            if not ready or made.name != self.name:
                made = attrs.evolve(made, name=self.name, params={**made.params, **params})
            object.__setattr__(made, "origin", Origin(self.name, params, self.package))
        return made

    def _refuse_wrong_names(self, factory: Callable[..., Any], params: dict[str, Any]) -> None:
        try:
            inspect.signature(factory).bind(**params)
        except TypeError as error:
            takes = ", ".join(self.parameters) or "no parameters"
            raise InvalidTypeError(f"{self.name}: {error}; it takes {takes}") from None


def _frozen(value: Any) -> Any:
    """Copy parameters, so that what is saved and cached under them is what was measured."""
    if type(value) is dict:
        return {key: _frozen(part) for key, part in value.items()}
    if type(value) in (list, tuple, set):
        return type(value)(map(_frozen, value))
    if isinstance(value, np.ndarray):
        return read_only(value.copy())
    # DataFrames, Series and sparse matrices keep their type, for their labels.
    return copy.deepcopy(value) if hasattr(value, "shape") else value


def _plugin(kind: str, package: str | None, source: Any, name: str | None = None) -> Plugin:
    if not callable(source) and not isinstance(source, Algorithm):
        raise InvalidTypeError(f"cannot register {brief(source)} as a {kind}")
    name = name or getattr(source, "name", None)
    if not isinstance(name, str) or name == "auto":
        raise InvalidValueError(f"the {kind} {brief(source)} needs a name, other than 'auto'")
    return Plugin(kind, name, package, source)


def _collect(entry_point: Any) -> list[Plugin]:
    """Return all that one entry point offers. pluggy's own loader stops at a broken plugin."""
    package, found = entry_point.dist.name, []

    def add(kind: str, source: Any, name: str | None = None) -> None:
        found.append(_plugin(kind, package, source, name))

    manager = pluggy.PluginManager(hookspecs.PROJECT)
    manager.add_hookspecs(hookspecs)
    manager.register(entry_point.load())
    manager.check_pending()
    manager.hook.register_metrics(register=functools.partial(add, METRIC))
    manager.hook.register_algorithms(register=functools.partial(add, ALGORITHM))
    return found


class _Registry:
    def __init__(self) -> None:
        self.lock = LOADING
        self._plugins: list[Plugin] | None = None
        self._found: dict[tuple[str, str], Plugin] = {}

    @property
    def plugins(self) -> list[Plugin]:
        with self.lock:
            if self._plugins is None:
                # Set first, so that a plugin may use the registry while it loads.
                self._plugins = []
                try:
                    failures = self._load(self._plugins)
                except BaseException:
                    self._plugins = None
                    raise
                finally:
                    self._found.clear()  # A later plugin may have claimed a name too.
                for failure in failures:
                    warnings.warn(failure, RuntimeWarning, stacklevel=2)
            return self._plugins

    @staticmethod
    def _load(plugins: list[Plugin]) -> list[str]:
        from importlib.metadata import entry_points

        failures = []
        # Our own come first, for the plugins that build on them.
        for point in sorted(
            entry_points(group=hookspecs.PROJECT),
            key=lambda point: (point.module.partition(".")[0] != hookspecs.PROJECT, point.value),
        ):
            try:
                plugins += _collect(point)
            except (Exception, SystemExit) as error:
                package = point.dist.name if point.dist else point.value
                failures.append(
                    f"the metricspace plugin {point.name!r} from {package} was skipped: "
                    f"{type(error).__name__}: {error}"
                )
        return failures

    def named(self, kind: str, name: str) -> list[Plugin]:
        return [plugin for plugin in self.plugins if plugin.name == name and plugin.kind == kind]

    def replace(self, plugins: list[Plugin]) -> None:
        """The caller must hold the lock."""
        self.plugins[:] = plugins
        self._found.clear()

    def find(self, kind: str, name: str) -> Plugin:
        if isinstance(name, str) and (plugin := self._found.get((kind, name))):
            return plugin
        with self.lock:
            plugin = self._found[kind, name] = self._only(kind, name)
        return plugin

    def _only(self, kind: str, name: str) -> Plugin:
        found = self.named(kind, name)
        if len(found) > 1:
            raise _clash(found)
        if not found:
            names = _names(kind)
            near = difflib.get_close_matches(str(name).lower(), names)
            hint = f"did you mean {' or '.join(map(repr, near))}?" if near else ""
            raise UnknownNameError(
                f"no {kind} is named {name!r}; {hint or 'installed: ' + ', '.join(names)}"
            )
        return found[0]


def _clash(plugins: list[Plugin]) -> PluginError:
    owners = " and ".join(plugin.package or "this program" for plugin in plugins)
    return PluginError(f"the {plugins[0].kind} name {plugins[0].name!r} is claimed by {owners}")


_REGISTRY = _Registry()


def _names(kind: str) -> list[str]:
    return sorted({plugin.name for plugin in _REGISTRY.plugins if plugin.kind == kind})


def register(source: Any, name: str | None = None, *, replace: bool = False) -> None:
    """Register a `Metric`, a function that returns one, or an `Algorithm`, in this process.

    Parameters
    ----------
    name
        By default, the metric's or algorithm's own.
    replace
        Replace what this program registered under the name before, as when a notebook cell is
        run again. An installed plugin's name cannot be taken.
    """
    is_algorithm = issubclass(source if isinstance(source, type) else type(source), Algorithm)
    plugin = _plugin(ALGORITHM if is_algorithm else METRIC, None, source, name)
    with _REGISTRY.lock:
        others = _REGISTRY.named(plugin.kind, plugin.name)
        if others and not (replace and others[0].package is None):
            raise _clash([*others, plugin])
        _REGISTRY.replace([*(p for p in _REGISTRY.plugins if p not in others), plugin])
    if isinstance(source, Metric):
        plugin.make({})  # Records its origin, so that an index that has it is saved by name.


def unregister(name: str) -> None:
    """Undo this program's `register` of a name."""
    with _REGISTRY.lock:
        kept = [p for p in _REGISTRY.plugins if (p.name, p.package) != (name, None)]
        if len(kept) == len(_REGISTRY.plugins):
            raise UnknownNameError(f"this program has registered nothing named {name!r}")
        _REGISTRY.replace(kept)


def list_metrics() -> list[str]:
    """Return the names of the registered metrics."""
    return _names(METRIC)


def list_algorithms() -> list[str]:
    """Return the names of the registered algorithms."""
    return _names(ALGORITHM)


def list_plugins() -> list[Plugin]:
    """Return a record of each registered metric and algorithm."""
    return sorted(_REGISTRY.plugins, key=lambda plugin: (plugin.kind != METRIC, plugin.name))


def get_metric(name: str, /, **params: Any) -> Metric:
    """Return a registered metric, with these parameters."""
    return _REGISTRY.find(METRIC, name).make(params)


def get_algorithm(name: str, /, **params: Any) -> Algorithm:
    """Return a registered algorithm, with these parameters."""
    return _REGISTRY.find(ALGORITHM, name).make(params)


def restore_metric(name: str, params: dict[str, Any], package: str | None) -> Metric:
    """Return a metric that another process had, or say which package is missing here."""
    _require(METRIC, name, package)
    return get_metric(name, **params)


def _pickled(metric: Metric) -> Any:
    """Pickle an installed metric by name, because its functions need not pickle."""
    if metric.origin is None or metric.origin.package is None:
        return object.__reduce_ex__(metric, 2)
    return restore_metric, tuple(metric.origin)


copyreg.pickle(Metric, _pickled)


def restore_algorithm(name: str, params: dict[str, Any], package: str | None) -> Algorithm:
    _require(ALGORITHM, name, package)
    return get_algorithm(name, **params)


def _require(kind: str, name: str, package: str | None) -> None:
    if not _REGISTRY.named(kind, name):
        remedy = f"install the plugin {package}" if package else "pass it to ms.register first"
        raise UnknownNameError(f"the {kind} {name!r} is not available here; {remedy}")


def package_of(algorithm: Algorithm) -> str | None:
    return next((plugin.package for plugin in _REGISTRY.named(ALGORITHM, algorithm.name)), None)


def default_algorithms() -> list[Algorithm]:
    """Return every algorithm that works with its default parameters, our own first."""
    made = []
    for plugin in _REGISTRY.plugins:
        try:
            if plugin.kind == ALGORITHM:
                made.append(plugin.source() if isinstance(plugin.source, type) else plugin.default)
        except Exception:
            continue  # It must be named, with its parameters.
    return [algorithm for algorithm in made if algorithm is not None]


def as_metric(metric: str | Metric | Callable[[Any, Any], float]) -> Metric:
    """Return the `Metric` for a name, a bare function or a metric, as `Index` takes them."""
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, str):
        return get_metric(metric)
    if callable(metric):
        return Metric(metric)
    raise InvalidTypeError(f"metric must be a name, a Metric or a function, not {brief(metric)}")


def as_algorithm(algorithm: str | Algorithm | type[Algorithm]) -> Algorithm | None:
    """Return the `Algorithm` for what `Index` was given, or None for ``"auto"``."""
    if isinstance(algorithm, str):
        return None if algorithm == "auto" else get_algorithm(algorithm)
    if isinstance(algorithm, type) and issubclass(algorithm, Algorithm):
        return algorithm()
    if isinstance(algorithm, Algorithm):
        return algorithm
    raise InvalidTypeError(f"algorithm must be a name or an Algorithm, not {brief(algorithm)}")
