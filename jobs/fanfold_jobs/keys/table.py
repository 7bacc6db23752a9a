"""Declaring the keys of a job file. Each key is one annotated field of a `Table`:

    attempts: Annotated[int, doc("The most tries.", ge=1, le=10_000)] = 8

The field alone gives the reading, the errors, the JSON Schema and the stored form. A `str` must
not be blank, a `Literal` lists its choices, and a field with no default is required.

A job is stored without its defaults, so that an older replica refuses only the jobs that use a key
which it lacks. A released default can therefore never change, nor a bound become tighter.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from enum import Enum
from functools import cache, reduce
from operator import or_
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, NamedTuple, Self, Union, get_args, get_origin

from msgspec import Meta, Struct
from msgspec.structs import FieldInfo, fields

from fanfold_jobs.keys.given import Given


class Table(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A table of the job file. Its methods hold the rules that involve more than one key."""

    chosen_by: ClassVar[tuple[str, ...]] = ()
    """For one of several kinds of table: the keys by which a file asks for this kind."""

    @classmethod
    def is_chosen(cls, given: Given) -> bool:
        return any(key in given for key in cls.chosen_by)

    @classmethod
    def refused_keys(cls, given: Given) -> Mapping[str, str]:
        """Keys that a user may well try here, each with the reason why it does not fit."""
        return {}

    def completed(self, given: Given) -> Self:
        """Check the keys against each other, and fill in the defaults that depend on others."""
        return self


def doc(description: str, **more: Any) -> Meta:
    """What an editor shows for the key. `more` takes the bounds `ge` and `le`, and `examples`."""
    return Meta(description=description, **more)


@dataclass(frozen=True, eq=False)
class Reader:
    """Marks a field that its type alone does not say how to read."""

    parse: Callable[[Given], Any] | None = None
    """Makes the field's value from what the file gives, once that has the right TOML type."""
    form: Any = None
    """The type that the file gives, if it is not the field's."""
    wanted: str | None = None
    """Ends the error "… must be", for a value of another type."""
    without: tuple[str, ...] | None = None
    """Keys of the field's table that the file may not use in this place."""


@dataclass(frozen=True, eq=False)
class Must:
    """Marks a field whose value has to pass a test. `problem` follows the key's path."""

    test: Callable[[Any], object]
    problem: str


class Placement(Enum):
    INLINE = "The keys of the field's table stand directly in the table that has the field."
    DERIVED = "The field is no key of the file. `completed` fills it in."


class Declaration(NamedTuple):
    """An annotation taken apart: the type that the file gives, and the marks on it."""

    form: Any
    marks: tuple[object, ...]

    @classmethod
    def of(cls, hint: Any, outer_marks: tuple[object, ...] = ()) -> "Declaration":
        if get_origin(hint) is Annotated:
            inner, *marks = get_args(hint)
            return cls.of(inner, (*marks, *outer_marks))
        if NoneType in (options := options_of(hint)):
            return cls.of(reduce(or_, (it for it in options if it is not NoneType)), outer_marks)
        declared = cls(hint, outer_marks)
        return cls(declared.mark("form") or hint, outer_marks)

    def mark(self, name: str) -> Any:
        """An attribute of `Meta` or `Reader`, from the outermost mark that sets it."""
        values = (getattr(mark, name, None) for mark in reversed(self.marks))
        return next((value for value in values if value is not None), None)


def options_of(form: Any) -> tuple[Any, ...]:
    """The members of a union. Any other type has none."""
    return get_args(form) if get_origin(form) in (Union, UnionType) else ()


def is_table(form: Any) -> bool:
    return isinstance(form, type) and issubclass(form, Struct)


@cache
def fields_of(table: type[Struct]) -> tuple[FieldInfo, ...]:
    """Cached, since msgspec evaluates the annotations anew each time."""
    return fields(table)


def keys_of(table: type[Struct], without: Collection[str] | None = None) -> dict[str, FieldInfo]:
    """The table's fields by their names in the file, with those of its inline tables."""
    keys: dict[str, FieldInfo] = {}
    for field in fields_of(table):
        declared = Declaration.of(field.type)
        if Placement.INLINE in declared.marks:
            keys |= keys_of(declared.form, declared.mark("without"))
        elif Placement.DERIVED not in declared.marks:
            keys[field.encode_name] = field
    return {key: field for key, field in keys.items() if key not in (without or ())}
