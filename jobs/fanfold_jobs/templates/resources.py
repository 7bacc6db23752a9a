"""The images, style sheets and fonts that an HTML template links to among its job's files."""

import html
import posixpath
import re
from collections.abc import Callable, Iterator
from urllib.parse import unquote

from fanfold_jobs.assets import path_within, with_wildcards
from fanfold_jobs.templates.scope import Scope
from fanfold_jobs.templates.text import Text

LINK = re.compile(
    r"""(?P<before>
          (?: <(?:img|link|image|use)\s[^<>]*?(?<![\w-])(?:src|href)\s*= | \sbackground\s*=
            | \burl\( | @import(?=\s*["']) )
          \s*(?:(?P<double>")|(?P<single>')|) )
        (?P<url> (?(double)[^"<>]*|(?(single)[^'<>]*|[^\s"'<>()]*)) )""",
    re.I | re.X,
)


def linked_files(
    template: Text, scope: Scope, wanted: Callable[[str], bool] = lambda _: True
) -> dict[str, bytes]:
    """By their paths. A link that holds a value gives every file that it could stand for."""
    found: dict[str, bytes] = {}
    texts = [
        (each.folder, with_wildcards(source))
        for each in template.choices
        for source in each.sources
    ]
    for folder, text in texts:
        for pattern in filter(wanted, _paths_in(text, folder)):
            with scope.reading_files():
                names = [it for it in scope.assets.resources_like(pattern) if it not in found]
            for name in names:
                found[name] = content = scope.assets.resources[name]
                if name.lower().endswith((".css", ".svg")):
                    texts.append((posixpath.dirname(name), content.decode(errors="replace")))
    return found


def path_of_link(url: str, folder: str) -> str | None:
    """None unless the link is relative, and stays within the job's folder."""
    name = re.split("[?#]", html.unescape(url).strip())[0]
    return path_within(folder, unquote(name)) if name and ":" not in name else None


def _paths_in(text: str, folder: str) -> Iterator[str]:
    return filter(None, (path_of_link(link["url"], folder) for link in LINK.finditer(text)))
