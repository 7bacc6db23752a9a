"""Opening what an app provides, and finding at start-up what its workflows would miss."""

import ast
import inspect
import textwrap
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from typing import Any

from fanfold.base.introspection import signature_of
from fanfold.client import Client
from fanfold.workflows.app import App
from fanfold_contracts.engine.errors import UsageError


async def open_resources(
    app: App, client: Client, stack: AsyncExitStack
) -> dict[type[Any], object]:
    resources: dict[type[Any], object] = {Client: client}
    for kind, provider in app._providers.items():
        made = provider(client) if _takes_an_argument(provider) else provider()
        if inspect.iscoroutine(made):
            made = await made
        if isinstance(made, AbstractAsyncContextManager):
            made = await stack.enter_async_context(made)
        elif isinstance(made, AbstractContextManager):
            made = stack.enter_context(made)
        resources[kind] = made
    return resources


def check_resources(app: App) -> None:
    for name, workflow in app._workflows.items():
        for kind in _asked_for(workflow.function, set()):
            if kind is not Client and kind not in app._providers:
                raise UsageError(
                    f"The workflow {name} uses the resource {kind.__name__}, which the {app.name}"
                    f" app does not provide; add app.provide({kind.__name__})."
                )


def _takes_an_argument(provider: Callable[..., object]) -> bool:
    try:
        signature_of(provider).bind()
    except TypeError:
        return True
    except ValueError:
        pass
    return False


def _asked_for(function: Callable[..., object], seen: set[object]) -> Iterator[type[Any]]:
    """The classes in `.resource(…)`, here and in the functions of this package that it names."""
    seen.add(function := inspect.unwrap(function))
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
        names = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
    except (OSError, TypeError, ValueError, SyntaxError):
        return
    package = function.__module__.partition(".")[0]
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Attribute(attr="resource"), args=[argument]):
                if isinstance(kind := _named(argument, names), type):
                    yield kind
            case ast.Name() | ast.Attribute():
                used = _named(node, names)
                if (
                    inspect.isfunction(used)
                    and inspect.unwrap(used) not in seen
                    and used.__module__.partition(".")[0] == package
                ):
                    yield from _asked_for(used, seen)


def _named(node: ast.expr, names: dict[str, Any]) -> object:
    if isinstance(node, ast.Name):
        return names.get(node.id)
    if isinstance(node, ast.Attribute) and inspect.ismodule(module := _named(node.value, names)):
        return getattr(module, node.attr, None)
    return None
