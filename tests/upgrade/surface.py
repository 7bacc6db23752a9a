"""All that a program can be written against, as lines of text.

Before a release, `python -m tests.upgrade.surface` writes them to `surfaces/VERSION.txt`.
"""

import dataclasses
import inspect
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import click

from fanfold import App
from fanfold.host.callback_routes import callback_routes
from fanfold_cli.main import fanfold
from fanfold_contracts.jobs.asyncapi import asyncapi
from fanfold_jobs.jobfile.schema import job_schema
from fanfold_management.web import openapi
from fanfold_management.web.api import ROUTES

SURFACES = Path(__file__).with_name("surfaces")
MODULES = ("fanfold", "fanfold.activities", "fanfold.testing")
NEVER_CONSTRUCTED = ("Callback", "Context", "Dialog", "Wait")
REQUIRES = " requires "
"""Marks a line that says what a caller must give. A later release may drop one, but add none."""


def surface():
    return sorted({*_python(), *_command("fanfold", fanfold), *_routes(), *_formats()})


def _python():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            path, thing = f"{module.__name__}.{name}", getattr(module, name)
            yield from [path] if name in NEVER_CONSTRUCTED else _callable(path, thing)
            if inspect.isclass(thing):
                yield from _members(path, thing)
    yield from (f"fanfold.App.{name}" for name in vars(App("any")) if not name.startswith("_"))


def _members(path, kind):
    if issubclass(kind, BaseException):
        public = ("builtins", "fanfold.outcomes")
        yield from (f"{path} is {it.__name__}" for it in kind.__mro__ if it.__module__ in public)
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
        yield from (f"{path}.{name}" for name in names if not name.startswith("_"))
    for base in kind.__mro__:
        for name in vars(base) if base.__module__.startswith("fanfold") else ():
            if not name.startswith("_") or name in ("__aenter__", "__aiter__", "__await__"):
                yield from _callable(f"{path}.{name}", getattr(kind, name))


def _callable(path, thing):
    yield path
    try:
        parameters = inspect.signature(thing).parameters
    except (TypeError, ValueError):
        return
    for position, it in enumerate(it for it in parameters.values() if it.name != "self"):
        if it.kind in (it.VAR_POSITIONAL, it.VAR_KEYWORD):
            yield f"{path} takes {it.kind.description}"
            continue
        if it.kind != it.POSITIONAL_ONLY:
            yield f"{path} takes {it.name}="
        if it.kind != it.KEYWORD_ONLY:
            yield f"{path} takes {it.name} at {position}"
        if it.default is it.empty:
            yield f"{path}{REQUIRES}{it.name}"


def _command(path, command):
    yield path
    arguments = [it for it in command.params if isinstance(it, click.Argument)]
    for it in command.params:
        names = [f"argument {arguments.index(it)}"] if it in arguments else it.opts
        for name in [*names, *it.secondary_opts]:
            yield f"{path} takes {name}" + (" alone" if getattr(it, "is_flag", False) else "")
            yield from (f"{path} takes {name} {each}" for each in getattr(it.type, "choices", ()))
            if it.multiple or it.nargs == -1:
                yield f"{path} takes {name} repeated"
        if it.required:
            yield f"{path}{REQUIRES}{names[0]}"
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from _command(f"{path} {name}", command.get_command(None, name))


def _routes():
    yield from (f"{route.method} {route.path}" for route in callback_routes(None))
    document = openapi.document(ROUTES)
    for address, operations in document["paths"].items():
        for method, operation in operations.items():
            yield (path := f"{method.upper()} {address}")
            yield f"{path} for {operation['security'][0]['token'][0]}"
            parameters = operation["parameters"]
            query = {
                "properties": {it["name"]: it["schema"] for it in parameters},
                "required": [it["name"] for it in parameters if it["required"]],
            }
            yield from _keys(f"{path} query", query, document)
            for content in operation.get("requestBody", {}).get("content", {}).values():
                yield from _keys(f"{path} body", content["schema"], document)
            for status, response in operation["responses"].items():
                yield f"{path} {status}"
                for content in response.get("content", {}).values():
                    answer = _keys(f"{path} {status}", content["schema"], document)
                    yield from (line for line in answer if REQUIRES not in line)


def _formats():
    yield from _keys("job", job_schema(), job_schema())
    document = asyncapi()
    for name, message in document["components"]["messages"].items():
        keys = _keys(f"message {name}", message["payload"], document)
        yield from (line for line in keys if not line.startswith(f"message answer{REQUIRES}"))
        yield from _keys(f"message {name} properties", message["x-amqp-properties"], document)


def _keys(path, schema, document):
    """The keys and the listed values of a JSON Schema, at any depth."""
    if not isinstance(schema, dict):
        return
    if reference := schema.get("$ref"):
        schema = document
        for part in reference.split("/")[1:]:
            schema = schema[part]
    for option in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), schema.get("items")):
        yield from _keys(path, option, document)
    yield from _keys(f"{path}.*", schema.get("additionalProperties"), document)
    for name, inner in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from _keys(f"{path}.{name}", inner, document)
    yield from (f"{path} = {value}" for value in schema.get("enum", ()))
    if "const" in schema:
        yield f"{path} = {schema['const']}"
    if "properties" in schema:
        yield path
        yield from (f"{path}{REQUIRES}{name}" for name in schema.get("required", ()))


if __name__ == "__main__":
    with (SURFACES / f"{version('fanfold')}.txt").open("x") as file:
        file.writelines(f"{line}\n" for line in surface())
