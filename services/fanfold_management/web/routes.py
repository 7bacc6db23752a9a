"""A route: the one declaration from which its guard, its parsing and its documentation follow."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_type_hints

from aiohttp import web

from fanfold import Client
from fanfold_contracts.jobs.access import Role, Token
from fanfold_jobs import Overview, Runs

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])

PREFIX = "/api"


@dataclass(frozen=True)
class ApiCall:
    """A request whose token has the route's role."""

    request: web.Request
    token: Token
    client: Client
    runs: Runs
    overview: Overview


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    role: Role
    handler: Callable[..., Awaitable[Any]]
    """Takes an `ApiCall`, the path's parameters by name, and `query` and `body` if it has them."""
    topic: str
    description: str
    query: type[Any] | None
    body: type[Any] | None
    result: Any
    refusal: int
    """The status when the engine refuses a request that is well formed."""


@dataclass
class Routes:
    """The routes of one topic. `get` and `post` declare one from its handler's annotations."""

    topic: str
    listed: list[Route] = field(default_factory=list)

    def get(self, path: str, role: Role = Role.VIEWER) -> Callable[[Handler], Handler]:
        return self._add("GET", path, role, 400)

    def post(self, path: str, role: Role, *, refusal: int = 409) -> Callable[[Handler], Handler]:
        return self._add("POST", path, role, refusal)

    def _add(
        self, method: str, path: str, role: Role, refusal: int
    ) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            hints = get_type_hints(handler, include_extras=True)
            route = Route(
                method=method,
                path=PREFIX + path,
                role=role,
                handler=handler,
                topic=self.topic,
                description=inspect.getdoc(handler) or "",
                query=hints.get("query"),
                body=hints.get("body"),
                result=hints["return"],
                refusal=refusal,
            )
            self.listed.append(route)
            return handler

        return register
