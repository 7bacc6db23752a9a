"""The keys of a source, a lookup or a delivery that is a function of the user's."""

from collections.abc import Collection
from typing import Any

from fanfold_jobs.jobfile.call_tables import PACE_KEYS, read_content, read_pace
from fanfold_jobs.jobfile.definition import Call, Python
from fanfold_jobs.jobfile.table import Table
from fanfold_jobs.keys.template_files import TemplateFiles


def read_python(
    table: Table, files: TemplateFiles, more_keys: Collection[str], **defaults: Any
) -> Call:
    """It imports nothing, so a job can be applied where its code is not installed."""
    table.allow(("python", "args", *PACE_KEYS, *more_keys))
    function = table.required_text("python").strip()
    module, _, name = function.partition(":")
    if module.endswith(".py") or not all(it.isidentifier() for it in (*module.split("."), name)):
        raise table.wrong("python", 'must be "module:function", as in "shop:send" for shop.py.')
    args = table.table("args")
    for each in args.values:
        if not each.isidentifier():
            raise args.wrong(each, "cannot name a function's parameter.")
    given = {key: files.take(value, args.path(key)) for key, value in args.values.items()}
    python = Python(function=function, folder=str(files.folder.resolve()), args=given)
    return Call(python=python, **read_content(table, files), **defaults | read_pace(table))
