"""Finding a function: beside the job file, or wherever the process imports from."""

import importlib
import pkgutil
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from os.path import realpath
from typing import Any

from fanfold.outcomes import MissingCode

# The modules of each job's folder that is on `sys.path`, which the whole process shares.
_offered: dict[str, set[str]] = {}


def import_function(reference: str, folder: str) -> Callable[..., Any]:
    """`reference` is `module:name`. Raises `MissingCode`, or whatever the module does."""
    module, _, name = reference.partition(":")
    importlib.invalidate_caches()
    _offer(folder, module.partition(".")[0])
    function: Callable[..., Any] | None = getattr(importlib.import_module(module), name, None)
    if not callable(function):
        raise MissingCode(f"the module {module} has no function {name}")
    return function


def _offer(folder: str, wanted: str) -> None:
    """Put the folder last on the path, unless other code would then run in the place of its own."""
    names = {each.name for each in pkgutil.iter_modules([folder])}
    for other, taken in list(_offered.items()):
        if other != folder and (both := names & taken):
            raise MissingCode(
                f"{other}, another job's folder, also has a module {min(both)}; rename one of them"
            )
    found = find_spec(wanted) if wanted in names else None
    if found and _place(found) != _place(PathFinder.find_spec(wanted, [folder])):
        raise MissingCode(f"the name {wanted} is that of {found.origin}; rename the job's module")
    if wanted in names or PathFinder.find_spec(wanted, [folder]):
        _offered[folder] = names
        if folder not in sys.path:
            sys.path.append(folder)


def _place(spec: ModuleSpec | None) -> str | None:
    return realpath(spec.origin) if spec and spec.origin else None
