"""The images, style sheets and fonts that an HTML template links to among its job's files."""

import html
import posixpath
import re
from collections.abc import Iterable
from urllib.parse import unquote

from fanfold_jobs.assets import path_within, with_wildcards
from fanfold_jobs.templates.scope import Scope
from fanfold_jobs.templates.text import Text

IMAGE_TYPES = {
    ".gif": "image/gif",
    ".jpeg": "image/jpeg",
    ".jpg": "image/jpeg",
    ".png": "image/png",
    ".svg": "image/svg+xml",
    ".webp": "image/webp",
}
LINK = re.compile(
    r"""(?P<before>
          (?: <(?:img|link|image|use)\s[^<>]*?(?<![\w-])(?:src|href)\s*= | \sbackground\s*=
            | \burl\( | @import(?=\s*["']) )
          \s*(?:(?P<double>")|(?P<single>')|) )
        (?P<url> (?(double)[^"<>]*|(?(single)[^'<>]*|[^\s"'<>()]*)) )""",
    re.I | re.X,
)
# A name between quotes or Jinja's statements, as in {{ 'a.png' if … else 'b.png' }}.
_NAME = re.compile(r"""(?:['"]|%\})([\w./-]++)(?=['"]|\{%)""")

Link = tuple[str, str]
"""A link in which `*` stands for a value, and the folder that it counts from."""


def links_of(template: Text) -> list[Link]:
    links = []
    for choice in template.choices:
        for source in choice.sources:
            urls = [link["url"] for link in LINK.finditer(with_wildcards(source))]
            urls += filter(image_type, _NAME.findall(source))
            links += [(url, choice.folder) for url in urls]
    return list(dict.fromkeys(links))


def linked_files(links: Iterable[Link], scope: Scope) -> dict[str, bytes]:
    """By their paths: every file that a link could stand for, and those that these link to."""
    found: dict[str, bytes] = {}
    for link in (queue := list(links)):
        with scope.reading_files():
            pattern = path_of_link(*link)
            names = scope.assets.resources_like(pattern) if pattern else []
        for name in (each for each in names if each not in found):
            found[name] = content = scope.assets.resources[name]
            if name.lower().endswith((".css", ".svg")):
                further = LINK.finditer(content.decode(errors="replace"))
                queue += ((each["url"], posixpath.dirname(name)) for each in further)
    return found


def path_of_link(url: str, folder: str) -> str | None:
    """None unless the link is relative, and stays within the job's folder."""
    name = re.split("[?#]", html.unescape(url).strip())[0]
    return path_within(folder, unquote(name)) if name and ":" not in name else None


def image_type(path: str) -> str | None:
    return IMAGE_TYPES.get(posixpath.splitext(path)[1].lower())
