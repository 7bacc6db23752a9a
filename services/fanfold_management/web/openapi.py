"""The OpenAPI document, from the routes that the server itself answers by."""

import re
from collections.abc import Sequence
from importlib.metadata import version
from types import NoneType
from typing import Any

import msgspec
from aiohttp import web

from fanfold_management.web.errors import Error
from fanfold_management.web.routes import Route

Schema = dict[str, Any]

_NO_JSON = (None, NoneType, web.StreamResponse)


def document(routes: Sequence[Route]) -> Schema:
    used = [kind for route in routes for kind in (route.body, route.result)]
    kinds = [kind for kind in dict.fromkeys([Error, *used]) if kind not in _NO_JSON]
    queries = list(dict.fromkeys(route.query for route in routes if route.query))
    found, components = msgspec.json.schema_components(
        [*kinds, *queries], ref_template="#/components/schemas/{name}"
    )
    schemas = dict(zip([*kinds, *queries], found, strict=True))
    for query in queries:
        schemas[query] = components.pop(query.__name__)

    paths: dict[str, Schema] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Fanfold", "version": version("fanfold")},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, schemas: dict[Any, Schema]) -> Schema:
    summary, _, more = route.description.partition("\n\n")
    operation: Schema = {
        "operationId": route.handler.__name__,
        "tags": [route.topic],
        "summary": summary,
        "description": f"{more} Needs the role {route.role}, or a stronger one.".lstrip(),
        "security": [{"token": [route.role]}],
        "parameters": _parameters(route, schemas),
        "responses": {
            **_success(route, schemas),
            "default": {"description": "An error, in a sentence.", **_json(schemas[Error])},
        },
    }
    if route.body:
        required = any(field.required for field in msgspec.structs.fields(route.body))
        operation["requestBody"] = {"required": required, **_json(schemas[route.body])}
    return operation


def _parameters(route: Route, schemas: dict[Any, Schema]) -> list[Schema]:
    parameters: list[Schema] = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"{(\w+)}", route.path)
    ]
    if route.query:
        query = schemas[route.query]
        parameters += [
            {"name": name, "in": "query", "required": name in query["required"], "schema": schema}
            for name, schema in query["properties"].items()
        ]
    return parameters


def _success(route: Route, schemas: dict[Any, Schema]) -> Schema:
    if route.result is NoneType:
        return {"204": {"description": "Done."}}
    if route.result is web.StreamResponse:
        content = {"text/csv": {"schema": {"type": "string"}}}
        return {"200": {"description": "A stream of rows.", "content": content}}
    return {"200": {"description": "The answer.", **_json(schemas[route.result])}}


def _json(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}
