"""Opening what an app provides."""

import inspect
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from typing import Any

from fanfold.base.introspection import signature_of
from fanfold.client import Client
from fanfold.workflows.app import App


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


def _takes_an_argument(provider: Callable[..., object]) -> bool:
    try:
        signature_of(provider).bind()
    except TypeError:
        return True
    except ValueError:
        pass
    return False
