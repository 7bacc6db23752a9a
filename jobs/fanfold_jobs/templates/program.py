"""Compiling Jinja and running it, with the errors of both put in a job file's terms."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from jinja2 import Template, TemplateSyntaxError, nodes

from fanfold.base.text import CONTROL
from fanfold.connectors.files.columns import Columns, spelling
from fanfold.outcomes import Failed
from fanfold_contracts.engine.limits import ERROR_CHARACTERS
from fanfold_jobs.templates.budget import BUDGET, Budget
from fanfold_jobs.templates.dates import DEFAULT_ZONE
from fanfold_jobs.templates.locales import LOCALE
from fanfold_jobs.templates.sandbox import SANDBOXES
from fanfold_jobs.templates.scope import Scope

T = TypeVar("T")
Variables = Mapping[str, Any]

_RECORDS = ("order", "customer")


@contextmanager
def compiling(scope: Scope, source: str) -> Iterator[None]:
    try:
        yield
    except TemplateSyntaxError as error:
        line = f" on line {error.lineno}" if "\n" in source.strip() else ""
        raise scope.wrong(f"has a syntax error{line}: {str(error.message).rstrip('.')}.") from None
    except (RecursionError, SyntaxError, ValueError):
        raise scope.wrong("is too deeply nested, or otherwise cannot be compiled.") from None


def compiled(tree: nodes.Template, scope: Scope, *, html: bool = False) -> Template:
    sandbox = SANDBOXES[html]
    tree.set_environment(sandbox)
    template = sandbox.from_string(tree.set_lineno(1))  # type: ignore[arg-type]
    # Jinja copies the globals for every rendering, and its own ChainMap is slow to copy.
    template.globals = {**sandbox.globals, DEFAULT_ZONE: scope.default_zone, LOCALE: scope.locale}
    return template


def run_within_budget(key: str, run: Callable[[Variables], T], variables: Variables) -> T:
    records = {name: Columns(it) for name in _RECORDS if type(it := variables.get(name)) is dict}
    token = BUDGET.set(Budget())
    try:
        return run({**variables, **records})
    except RecursionError:
        raise Failed(f"{key}: the template or its data is nested too deeply") from None
    except Exception as error:
        # An expression can raise whatever Python can, and all of it is this record's own trouble.
        raise Failed(f"{key}: {CONTROL.sub(' ', str(error))[:ERROR_CHARACTERS]}") from None
    finally:
        BUDGET.reset(token)


def follow(path: tuple[str, ...], variables: Variables) -> Any:
    """What lies at a plain path, or None when it takes Jinja to say."""
    value: Any = variables
    for depth, name in enumerate(path):
        if not isinstance(value, dict):
            return None
        if name not in value and depth == 1 and path[0] in _RECORDS:
            name = spelling(value, name) or name
        value = value.get(name)
    return value
