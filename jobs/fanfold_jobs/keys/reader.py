"""Reading what a job file gives as its declaration says, or saying in one sentence what is wrong.

`msgspec.convert` would check the same types and bounds, but its errors are a programmer's: they
suggest no spelling, give no advice, and cannot choose a table's kind from its keys.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Any, Literal, get_args, get_origin

from msgspec import Struct, structs

from fanfold.base.suggestions import suggestion
from fanfold_contracts.engine.errors import UsageError
from fanfold_jobs.keys.given import Given
from fanfold_jobs.keys.table import (
    Declaration,
    Must,
    Placement,
    Table,
    fields_of,
    is_table,
    keys_of,
    options_of,
)

_WANTED = {
    str: "text in quotes",
    bool: "true or false",
    dict: "a table",
    list: "a list of names in quotes",
}


def read(hint: Any, given: Given) -> Any:
    """The value for a field with this annotation, or None if the file leaves the key out."""
    if given.value is None:
        return None
    declared = Declaration.of(hint)
    if not _has_type(hint, given.value):
        raise _must_be(declared, given)
    parse = declared.mark("parse")
    value = parse(given) if parse else _read_by_type(declared, given)
    for mark in declared.marks:
        if isinstance(mark, Must) and not mark.test(value):
            raise given.wrong(mark.problem)
    return value


def check_keys(given: Given, known: Collection[str]) -> None:
    for key in given.value:
        if key not in known:
            ending = suggestion(key, known)
            listed = f"; the keys here are {', '.join(known)}." if ending == "." else ending
            raise given[key].wrong(f"is not a known key{listed}")


def choices_of(form: Any) -> Sequence[Any]:
    """The values of a `Literal` or an enum. Any other type has none."""
    if isinstance(form, type) and issubclass(form, StrEnum):
        return list(form)
    return get_args(form) if get_origin(form) is Literal else ()


def toml_type(form: Any) -> type:
    if choices := choices_of(form):
        return str if isinstance(choices[0], str) else type(choices[0])
    plain: type = get_origin(form) or form
    return dict if is_table(form) else list if plain is tuple else plain


def _has_type(hint: Any, value: object) -> bool:
    form = Declaration.of(hint).form
    if options := options_of(form):
        return any(_has_type(option, value) for option in options)
    if toml_type(form) is list and isinstance(value, list):
        return all(_has_type(get_args(form)[0], item) for item in value)
    if choices_of(form) == (False,):
        return value is False
    return form is Any or type(value) is toml_type(form)


def _must_be(declared: Declaration, given: Given) -> UsageError:
    if not (wanted := declared.mark("wanted")) and declared.form is int:
        wanted = f"a whole number from {declared.mark('ge')} to {declared.mark('le'):,}"
    first = (options_of(declared.form) or [declared.form])[0]
    return given.wrong(f"must be {wanted or _WANTED[toml_type(first)]}.")


def _read_by_type(declared: Declaration, given: Given) -> Any:
    form, value = declared.form, given.value
    options = [it for it in options_of(form) or [form] if _has_type(it, value)]
    if is_table(options[-1]):
        return _read_table(options, given, declared.mark("without"))
    if options_of(form):
        return read(options[0], given)
    if form is Any:
        return value
    if isinstance(value, dict):
        return {key: read(get_args(form)[1], given[key]) for key in value}
    if isinstance(value, list):
        return _read_list(declared, given)
    if form is int and not declared.mark("ge") <= value <= declared.mark("le"):
        raise _must_be(declared, given)
    if isinstance(value, str) and not value.strip() and declared.mark("min_length") != 0:
        raise given.wrong("must not be empty.")
    if choices := choices_of(form):
        if value not in choices:
            listed = ", ".join(f'"{each}"' for each in choices)
            raise given.wrong(f"takes {listed}, not {value!r}{suggestion(value, choices)}")
        return choices[choices.index(value)]
    return value


def _read_list(declared: Declaration, given: Given) -> tuple[Any, ...]:
    """Tables are told apart by their positions. A list of names loses its repeats."""
    item = get_args(declared.form)[0]
    if _has_type(item, {}):
        return tuple(read(item, given.child(str(at), it)) for at, it in enumerate(given.value))
    if not all(name.strip() for name in given.value):
        raise _must_be(declared, given)
    return tuple(dict.fromkeys(read(item, replace(given, value=name)) for name in given.value))


def _read_table(kinds: Sequence[Any], given: Given, without: Collection[str] | None) -> Struct:
    """Of several kinds, the first that the file asks for, or else the last."""
    *others, default = kinds
    kind = next((it for it in others if it.is_chosen(given)), default)
    refused = kind.refused_keys(given) if issubclass(kind, Table) else {}
    for key in given.value:
        if key in refused:
            raise given[key].wrong(refused[key])
    known = [key for key in keys_of(kind, without) if key not in refused]
    if kind is default:
        # An unknown key may be a misspelling of one that would have chosen another kind.
        known += [key for other in others for key in other.chosen_by]
    check_keys(given, known)
    return _read_fields(kind, given)


def _read_fields(kind: type[Struct], given: Given) -> Struct:
    values = {}
    for field in fields_of(kind):
        declared, key = Declaration.of(field.type), field.encode_name
        if Placement.INLINE in declared.marks:
            values[field.name] = _read_fields(declared.form, given)
        elif key in given:
            values[field.name] = read(field.type, given[key])
        elif field.required:
            only_a_table = _has_type(field.type, {}) and not _has_type(field.type, "")
            path = given[key].path
            raise UsageError(f"[{path}] is missing." if only_a_table else f"{path} is missing.")
    table = kind(**values)
    return _with_shared_defaults(table.completed(given) if isinstance(table, Table) else table)


def _with_shared_defaults(table: Struct) -> Struct:
    """msgspec omits a default only if the value is that very object, and not just equal to it."""
    # By repr, since 1 == True, and `pause_on.streak` means different things by them.
    same = [
        it for it in fields_of(type(table)) if repr(getattr(table, it.name)) == repr(it.default)
    ]
    return structs.replace(table, **{field.name: field.default for field in same})
