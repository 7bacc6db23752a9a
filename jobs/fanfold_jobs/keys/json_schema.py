"""The JSON Schema of a declaration, for editors. The reader checks more than a schema can.

`msgspec.json.schema` would describe the stored form, where a duration is ISO 8601 and a table has
a tag, and not what a person types.
"""

from collections.abc import Collection
from typing import Any, get_args

from fanfold_jobs.keys.reader import choices_of, toml_type
from fanfold_jobs.keys.table import Declaration, is_table, keys_of, options_of

Schema = dict[str, Any]

_TYPES = {str: "string", bool: "boolean", int: "integer", dict: "object", list: "array"}
_KEYWORDS = {"description": "description", "examples": "examples", "ge": "minimum", "le": "maximum"}


def schema_of(hint: Any, without: Collection[str] | None = None) -> Schema:
    declared = Declaration.of(hint)
    marks = {keyword: declared.mark(name) for name, keyword in _KEYWORDS.items()}
    schema = _of_type(declared.form, declared.mark("without") or without)
    return schema | {keyword: value for keyword, value in marks.items() if value is not None}


def _of_type(form: Any, without: Collection[str] | None) -> Schema:
    if options := options_of(form):
        return _any_of([schema_of(option, without) for option in options])
    if form is Any:
        return {}
    schema: Schema = {"type": _TYPES[toml_type(form)]}
    if is_table(form):
        keys = keys_of(form, without)
        schema["properties"] = {key: schema_of(field.type) for key, field in keys.items()}
        schema["additionalProperties"] = False
        schema["required"] = [key for key, field in keys.items() if field.required]
    elif choices := choices_of(form):
        schema["enum"] = list(choices)
    elif schema["type"] == "array":
        schema["items"] = schema_of(get_args(form)[0])
    elif schema["type"] == "object":
        schema["additionalProperties"] = schema_of(get_args(form)[1])
    return schema


def _any_of(options: list[Schema]) -> Schema:
    """Kinds of table become one with all their keys, so that an editor can name a misspelt key."""
    *others, last = options = [it for at, it in enumerate(options) if it not in options[at + 1 :]]
    if not others:
        return last
    if not all("properties" in option for option in options):
        return {"anyOf": options}
    tables = [option["properties"] for option in options]
    keys = dict.fromkeys(key for table in reversed(tables) for key in table)
    return last | {
        "properties": {key: _any_of([it[key] for it in tables if key in it]) for key in keys},
        "required": [
            key for key in last["required"] if all(key in it["required"] for it in others)
        ],
    }
