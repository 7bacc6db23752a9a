"""The `file` template. The job chooses the folder; params and a record's data cannot leave it."""

import re
from pathlib import Path, PurePosixPath

from fanfold.base.text import CONTROL
from fanfold.outcomes import Failed
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope
from fanfold_jobs.templates.text import Text

_FIXED_FOLDER = re.compile(r"(?:(?:(?!\{[{%#]).)*[/\\])?", re.S)
_MAX_NAME_BYTES = 255


class LocalPath:
    def __init__(self, source: str, job_folder: str, scope: Scope) -> None:
        fixed = _FIXED_FOLDER.match(source)
        assert fixed, "it matches the empty text"
        self._folder = Path(job_folder, fixed[0].replace("\\", "/"))
        self._rest = Text(source[fixed.end() :], scope)

    def render(self, variables: Variables) -> Path:
        text = self._rest.render(variables).replace("\\", "/")
        rest = PurePosixPath(text)
        if CONTROL.search(text) or any(len(it.encode()) > _MAX_NAME_BYTES for it in rest.parts):
            raise Failed(f"{self._rest.key}: the name is too long or holds a control character")
        if rest.is_absolute() or ".." in rest.parts:
            raise Failed(f"{self._rest.key}: {text!r} leads out of {self._folder}")
        return self._folder / rest
