"""Types of value that many keys have."""

import re
from datetime import timedelta
from typing import Annotated, Any

from msgspec import Meta

from fanfold_contracts.engine.durations import parse_duration
from fanfold_contracts.engine.errors import UsageError
from fanfold_jobs.keys.given import Given
from fanfold_jobs.keys.reader import read
from fanfold_jobs.keys.table import Must, Reader, Table, doc
from fanfold_jobs.keys.template_files import is_file


class FileReference(Table, frozen=True, kw_only=True):
    file: Annotated[str, doc("Relative to the job file.")]


def text_or_file(text: Any, wanted: str) -> Reader:
    """For a key that is `text`, or `{ file = … }` for the text under that name in `Job.files`."""
    text = Annotated[text, Reader(wanted=wanted)]

    def parse(given: Given) -> Any:
        return _tree(given) if is_file(given.value) else read(text, given)

    return Reader(parse, text | FileReference, wanted)


def _duration(given: Given) -> timedelta:
    try:
        duration = parse_duration(given.value)
    except ValueError as problem:
        raise UsageError(f"{given.path}: {problem}.") from None
    if duration < timedelta(milliseconds=1):
        raise given.wrong("must be at least 1ms.")
    return duration


def _tree(given: Given) -> Any:
    return given.files.take(given.value, given.path)


TextOrBlank = Annotated[str, Meta(min_length=0)]
Name = Annotated[
    str,
    Must(
        re.compile(r"\w[\w .-]{0,99}(?<! )").fullmatch,
        "must be up to 100 letters, digits, spaces, '.', '_' or '-'.",
    ),
]
Duration = Annotated[
    timedelta,
    Reader(_duration, str, 'a duration in quotes, such as "30s"'),
    Meta(examples=["30s", "5m", "2h", "7d"]),
]
TextOrFile = Annotated[
    str | dict[str, str], text_or_file(TextOrBlank, 'text in quotes, or { file = "letter.html" }')
]
TemplateTree = Annotated[Any, Reader(_tree)]
"""JSON data, in which each text and each `{ file = … }` is a template."""
