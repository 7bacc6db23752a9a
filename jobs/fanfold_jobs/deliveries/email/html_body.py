"""An e-mail's HTML, with the job's own images that it shows."""

import posixpath
import re
from collections.abc import Callable

from fanfold.base.text import CONTROL
from fanfold.outcomes import Failed
from fanfold_jobs.assets import closest
from fanfold_jobs.calls.file import File
from fanfold_jobs.deliveries.email.message import AttachedFile
from fanfold_jobs.templates.escaping import OutputContext
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.resources import LINK, image_type, linked_files, links_of, path_of_link
from fanfold_jobs.templates.scope import Scope
from fanfold_jobs.templates.text import Text

_TAG = re.compile(r"<!--.*?(?:-->|\Z)|<style\b.*?(?:</style|\Z)|<[a-z][^<>]*+>", re.I | re.S)
_ATTRIBUTE = re.compile(r"""(\s([\w-]++)\s*+=\s*+)(?:(["'])(.*?)\3|([^\s>]*))""", re.S)


class HtmlBody:
    """A link to an image beside the template becomes a link to a part of the message."""

    def __init__(self, given: str | dict[str, str], scope: Scope) -> None:
        self._template = Text.of(given, scope, OutputContext.HTML)
        # A value at the start of a link is usually the address of a web server.
        links = [
            (url, folder)
            for url, folder in links_of(self._template)
            if not url.startswith("*") and image_type(path_of_link(url, folder) or "")
        ]
        files = {
            path: File(content, kind, CONTROL.sub("_", posixpath.basename(path)))
            for path, content in linked_files(links, scope).items()
            if (kind := image_type(path))
        }
        self._parts = {path: _as_part(file) for path, file in files.items()}
        self.images = {self._parts[path].content_id: file for path, file in files.items()}
        """By their `content_id`."""
        if links and not files:
            scope.usage.warnings.add(
                f"{scope.key} names the image {links[0][0]!r}, which is not beside it."
            )

    def render(self, variables: Variables) -> tuple[str, list[AttachedFile]]:
        """Raises Failed."""
        template = self._template.choose(variables)
        shown: dict[str | None, AttachedFile] = {}

        def inline(url: str) -> str:
            if not ((path := path_of_link(url, template.folder)) and image_type(path)):
                return url
            if (found := closest(path, self._parts)) is None:
                raise Failed(f"{template.key}: {path[:200]!r} is not among the job's files")
            part = self._parts[found]
            shown[part.content_id] = part
            return f"cid:{part.content_id}"

        html = template.render(variables)
        return _with_links(html, inline) if self._parts else html, list(shown.values())


def _with_links(html: str, replaced: Callable[[str], str]) -> str:
    """Only where an image is shown, so that a customer's own words cannot name another's."""

    def in_css(css: str) -> str:
        return LINK.sub(lambda link: link["before"] + replaced(link["url"]), css)

    def in_attribute(found: re.Match[str]) -> str:
        start, name, quote, value = found[1], found[2].lower(), found[3] or "", found[4] or found[5]
        change = {"src": replaced, "background": replaced, "style": in_css}.get(name)
        return f"{start}{quote}{change(value)}{quote}" if change and value else found[0]

    def in_tag(tag: re.Match[str]) -> str:
        if tag[0].startswith("<!"):
            return tag[0]
        is_css = tag[0][:6].lower() == "<style"
        return in_css(tag[0]) if is_css else _ATTRIBUTE.sub(in_attribute, tag[0])

    return _TAG.sub(in_tag, html)


def _as_part(image: File) -> AttachedFile:
    return AttachedFile(
        filename=image["filename"],
        content_type=image["content_type"],
        size=image["size"],
        base64=image["base64"],
        content_id=f"{image.digest[:24]}@fanfold",
    )
