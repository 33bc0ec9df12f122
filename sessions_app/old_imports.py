"""Serves imports of moved names. A name's new home is loaded only when the old one is asked for."""

import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType


class MovedNames:
    """An import finder, and the loader of the modules that no longer have a file."""

    def __init__(self, table: Mapping[str, str]) -> None:
        self._table = table
        self._former_homes = {home for old in table for home in _prefixes(old)[1:]}
        self._packages = {old.partition(".")[0] for old in table}

    def install(self) -> None:
        sys.meta_path.insert(0, self)

    def new_name(self, old: str) -> str | None:
        moved = next((prefix for prefix in _prefixes(old) if prefix in self._table), None)
        return moved and self._table[moved] + old.removeprefix(moved)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        parent = name.rpartition(".")[0]
        if parent.partition(".")[0] not in self._packages:
            return None
        new = self.new_name(name)
        if not new and name not in self._former_homes:
            return None
        # Under a package's old name, `path` leads to files that must load under their new names.
        spec = PathFinder.find_spec(name, path) if sys.modules[parent].__name__ == parent else None
        if spec and spec.origin:
            spec.loader = _ForwardingLoader(name, spec.origin, self)
            return spec
        if name in self._former_homes or (new and _is_module(new)):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__
        if (new := self.new_name(old)) and _is_module(new):
            module = sys.modules[old] = import_module(new)
        self.forward(module, old)

    def forward(self, module: ModuleType, old_home: str) -> None:
        """Makes `module` look up what it lacks in the table, as a member of `old_home`."""
        earlier = vars(module).get("__getattr__")

        def look_up(name: str) -> object:
            new = None if name.startswith("_") else self.new_name(f"{old_home}.{name}")
            if new and new != f"{module.__name__}.{name}":
                from pkgutil import resolve_name

                return resolve_name(new)
            if earlier:
                return earlier(name)
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

        vars(module)["__getattr__"] = look_up


class _ForwardingLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, names: MovedNames) -> None:
        super().__init__(name, path)
        self._names = names

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        self._names.forward(module, self.name)


def _prefixes(name: str) -> list[str]:
    """`a.b.c`, `a.b` and `a`."""
    return [name.rsplit(".", cut)[0] for cut in range(name.count(".") + 1)]


def _is_module(name: str) -> bool:
    from importlib.util import find_spec  # It costs more to load than all of this module.

    parent = name.rpartition(".")[0]
    return hasattr(import_module(parent), "__path__") and find_spec(name) is not None
