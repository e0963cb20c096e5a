"""Postponement of the imports that a library makes at start-up for features that Reliomics does not use.

The postponed modules still load on first use, so the library keeps every feature.
"""

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any


class _DeferredPackageImporter(SourceFileLoader):
    """Imports a package into an existing module object, so that the subpackages already bound to it are kept."""

    def __init__(self, package: ModuleType) -> None:
        super().__init__(package.__name__, str(package.__file__))
        self.package = package

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return importlib.util.spec_from_file_location(name, self.path, loader=self) if name == self.name else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        sys.meta_path.remove(self)
        return self.package


@contextmanager
def defer_package_init(name: str) -> Iterator[None]:
    """Let the block import subpackages of `name` without running its `__init__`, which its next import then runs."""
    spec = None if name in sys.modules else importlib.util.find_spec(name)
    if spec is None:
        yield
        return
    sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        yield
    finally:
        sys.meta_path.insert(0, _DeferredPackageImporter(sys.modules.pop(name)))


@contextmanager
def defer_import(name: str) -> Iterator[None]:
    """Make `import name` in the block return a proxy, which imports the module when one of its attributes is used."""
    if name in sys.modules:
        yield
        return

    def get_attribute(attribute_name: str) -> Any:
        if sys.modules.get(name) is proxy:  # the import system probes for attributes such as `__file__`
            raise AttributeError(attribute_name)
        return getattr(importlib.import_module(name), attribute_name)

    proxy = sys.modules[name] = ModuleType(name)
    vars(proxy)["__getattr__"] = get_attribute
    try:
        yield
    finally:
        del sys.modules[name]
