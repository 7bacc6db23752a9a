"""An HTML e-mail's words as plain text, for readers and spam filters that want a text part.

This runs on the event loop for every record, where `html.parser` would take several times as long.
"""

import re
from html import unescape

_TAG = re.compile(
    r"""<!--.*?(?:-->|\Z) | <[!?][^<>]*+> | <(style|script|title)\b.*?(?:</\1\s*>|\Z)
      | <(/?[a-z][\w:-]*+)((?:"[^"<]*+"|'[^'<]*+'|[^<>])*+)>""",
    re.I | re.S | re.X,
)
_ATTRIBUTE = re.compile(r"""\s(?:href|alt)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""", re.I)
_SPACES = re.compile(r"[ \t\r\n\f\v]+")

# Until the end, a form feed stands for a paragraph's edge and a vertical tab for a line's, so that
# the edges of nested elements add up to one.
_PARAGRAPHS = "p h1 h2 h3 h4 h5 h6 table ul ol dl blockquote pre hr"
_LINES = "div tr dt dd section article header footer address caption center"
_BREAKS = {
    **{slash + name: "\f" for name in _PARAGRAPHS.split() for slash in ("", "/")},
    **{slash + name: "\v" for name in _LINES.split() for slash in ("", "/")},
    "br": "\n",
    "li": "\v- ",
    "td": "\t",
    "th": "\t",
}
_GAP = re.compile(r"[ \t\n\f\v]{2,}|[\t\f\v]")


def text_of(html: str) -> str:
    pieces: list[str] = []
    link, link_starts, position, keeps_lines = "", 0, 0, False
    for tag in _TAG.finditer(html):
        if words := html[position : tag.start()]:
            pieces.append(unescape(words if keeps_lines else _SPACES.sub(" ", words)))
        name, position = (tag[2] or "").lower(), tag.end()
        if name == "a":
            link, link_starts = _href_or_alt(tag), len(pieces)
        elif name == "img" and link:
            pieces.append(_href_or_alt(tag))
        elif name == "/a" and link:
            pieces.append(_target(link.strip(), "".join(pieces[link_starts:]).strip()))
            link = ""
        elif name in _BREAKS:
            pieces.append(_BREAKS[name])
            keeps_lines = name == "pre" or (keeps_lines and name != "/pre")
    pieces.append(unescape(_SPACES.sub(" ", html[position:])))
    return _GAP.sub(_widest, "".join(pieces)).strip() + "\n"


def _href_or_alt(tag: re.Match[str]) -> str:
    found = _ATTRIBUTE.search(tag[3])
    return unescape(found[found.lastindex or 0]) if found else ""


def _target(link: str, label: str) -> str:
    says_more = label not in (link, link.partition(":")[2]) and not link.startswith("#")
    return f" ({link})" if link and says_more else ""


def _widest(gap: re.Match[str]) -> str:
    if "\f" in gap[0] or gap[0].count("\n") > 1:
        return "\n\n"
    if "\v" in gap[0] or "\n" in gap[0]:
        return "\n"
    return "  " if "\t" in gap[0] else " "
