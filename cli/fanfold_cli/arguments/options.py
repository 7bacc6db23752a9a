"""Options and argument types that several subcommands share."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

_JSON = "fanfold.json"


def wants_json() -> bool:
    return _JSON in click.get_current_context().meta


def setting(name: str, metavar: str, meaning: str) -> Callable[[F], F]:
    """A flag that sets its `FANFOLD_` variable, so that child processes have it too."""
    variable = f"FANFOLD_{name.upper().replace('-', '_')}"

    def export(ctx: click.Context, option: click.Parameter, value: str | None) -> None:
        if value is not None:
            os.environ[variable] = value

    explained = f"{meaning} [{variable}]"
    return click.option(
        f"--{name}", metavar=metavar, help=explained, callback=export, expose_value=False
    )


def common(function: F) -> F:
    """What every subcommand takes, before its name or after it."""

    def remember(ctx: click.Context, option: click.Parameter, value: bool) -> None:
        if value:
            ctx.meta[_JSON] = True

    function = setting("home", "DIR", "Where the private servers keep their data.")(function)
    function = setting("namespace", "NAME", "The schema, exchange and queue prefix.")(function)
    return click.option(
        "--json",
        is_flag=True,
        help="Print one JSON document on stdout.",
        callback=remember,
        expose_value=False,
    )(function)


def text(value: str) -> str:
    """The type of an argument that goes to the store."""
    try:
        value.encode()
    except UnicodeEncodeError:
        raise ValueError("it is not valid UTF-8") from None
    return value


def params(function: F) -> F:
    def parse(ctx: click.Context, option: click.Parameter, pairs: list[str]) -> dict[str, str]:
        parsed: dict[str, str] = {}
        for pair in pairs:
            name, equals, value = pair.partition("=")
            if not (name and equals):
                raise click.BadParameter(f"{pair!r} is not NAME=VALUE.")
            if parsed.setdefault(name, value) != value:
                raise click.BadParameter(f"{name!r} is given twice.")
        return parsed

    return click.option(
        "--param",
        "params",
        metavar="NAME=VALUE",
        type=text,
        multiple=True,
        callback=parse,
        help="A value that the job reads as params.NAME. May be repeated.",
    )(function)


def limit(default: int) -> Callable[[F], F]:
    return click.option(
        "--limit",
        metavar="N",
        type=click.IntRange(1, 10_000),
        default=default,
        help=f"How many. [{default}]",
    )


def out(meaning: str) -> Callable[[F], F]:
    return click.option("--out", metavar="DIR", type=Path, help=meaning)


def wait(function: F) -> F:
    meaning = "Show progress until the run ends or pauses; exit 0 only if it completed."
    return click.option("--wait", is_flag=True, help=meaning)(function)
