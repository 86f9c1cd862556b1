"""The private modules that pickles of earlier releases name, and where their contents are now."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Whatever else these held has a public name, or is an error.
_OLD_MODULES = {
    "_accumulator": {},
    "_comparing": {},
    "_comparing.comparison": {},
    "_comparing.diff": {},
    "_comparing.pair": {},
    "_comparing.result": {},
    "_errors": {"TwinError": "_support.errors.InputError"},
    "_metrics.result": {},
    "_metrics.source": {"Source": "_metrics.tables.ResultTables", "SeparateSource": "_metrics.tables.SeparateTables"},
    "_persistence": {},
    "_result": {},
    "_state.layout": {"Layout": "_state.tables.TableSpec"},
    "_state.task": {"TableSpec": "_state.tables.TableSpec"},
    "_streams": {},
    "_streams.comparison": {},
    "_streams.comparison_result": {},
    "_streams.decayed": {},
    "_streams.window": {},
}


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        package = sys.modules["classtally"]
        if name in package.__all__:
            return getattr(package, name)
        moved = _OLD_MODULES[self.__name__.removeprefix("classtally.")]
        if name not in moved and not name.endswith("Error"):
            raise AttributeError(name)
        home, _, name = moved.get(name, f"_support.errors.{name}").rpartition(".")
        return getattr(importlib.import_module(f"classtally.{home}"), name)


class _Finder:
    """Python asks it last, and so only for modules that don't exist."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        if package == "classtally" and inner in _OLD_MODULES:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _OldModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def install() -> None:
    sys.meta_path.append(_Finder())
