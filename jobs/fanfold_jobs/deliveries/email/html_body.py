"""An e-mail's HTML, with the job's own images that it shows."""

import mimetypes
import posixpath
import re

from fanfold.base.text import CONTROL
from fanfold_jobs.assets import closest
from fanfold_jobs.calls.file import File
from fanfold_jobs.deliveries.email.message import AttachedFile
from fanfold_jobs.templates.escaping import OutputContext
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.resources import LINK, linked_files, path_of_link
from fanfold_jobs.templates.scope import Scope
from fanfold_jobs.templates.text import Text


class HtmlBody:
    """A link to an image beside the template becomes a link to a part of the message."""

    def __init__(self, given: str | dict[str, str], scope: Scope) -> None:
        self._template = Text.of(given, scope, OutputContext.HTML)
        linked = linked_files(self._template, scope, lambda it: _type_of(it).startswith("image/"))
        self.images = [
            File(content, _type_of(path), CONTROL.sub("_", posixpath.basename(path)))
            for path, content in linked.items()
        ]
        self._parts = dict(zip(linked, map(_as_part, self.images), strict=True))

    def render(self, variables: Variables) -> tuple[str, list[AttachedFile]]:
        """Raises Failed."""
        template = self._template.choose(variables)
        shown: dict[str | None, AttachedFile] = {}

        def inline(link: re.Match[str]) -> str:
            path = path_of_link(link["url"], template.folder)
            if not (found := path and closest(path, self._parts)):
                return link[0]
            part = self._parts[found]
            shown[part.content_id] = part
            return f"{link['before']}cid:{part.content_id}"

        html = template.render(variables)
        return LINK.sub(inline, html) if self._parts else html, list(shown.values())


def _type_of(path: str) -> str:
    return mimetypes.guess_type(path, strict=False)[0] or ""


def _as_part(image: File) -> AttachedFile:
    return AttachedFile(
        filename=image["filename"],
        content_type=image["content_type"],
        size=image["size"],
        base64=image["base64"],
        content_id=f"{image.digest[:24]}@fanfold",
    )
