"""A process that renders PDFs. It is run as a script, and imports nothing of Fanfold.

Each message is its length in four bytes, and then MessagePack. The first goes out, to say that the
process is ready. A request holds the HTML, the folder that its links count from, the number of a
set of resources, and that set if it is new. The answer is the PDF, or a text that says why not.
"""

import io
import mimetypes
import os
import re
import resource
import shutil
import signal
import sys
import unicodedata
from bisect import bisect_left
from contextlib import suppress
from html import unescape
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from urllib.parse import quote, unquote

import font_roboto
import plutoprint
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from fontTools.ttLib.tables._c_m_a_p import CmapSubtable
from msgspec import msgpack

_ROOT = "job:/"
_LAST_RESORT = "FanfoldLastResort"
# Roboto has no hollow or square bullet, and no triangle.
_DEFAULT_STYLE = "ul ul, ol ul { list-style-type: disc } summary { list-style: none !important }"
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.S)
_IMAGE_WITH_NO_SOURCE = re.compile(
    r"""<img\s[^<>]*?(?<![\w-])src\s*=\s*(?:/?>|(["'])\s*(data:[^"',]*,)?\1)""", re.I
)
# Unicode's planes that are in use, and the two for private use. All would take long to list.
_CODE_POINTS = range(0x34000), range(0xF0000, 0x110000)
_WARNING = re.compile(r"Failed to fetch URL|Unable to load \w+")


class Unrenderable(Exception):
    """The PDF would lack something."""


class JobFiles(plutoprint.ResourceFetcher):
    """The renderer's only way to anything outside the HTML. Its own would read files and URLs."""

    def __init__(self, resources: dict[str, bytes]) -> None:
        super().__init__()
        self._resources = resources
        self.missing: list[str] = []

    def fetch_url(self, url: str) -> plutoprint.ResourceData:
        path = unquote(re.split("[?#]", url.removeprefix(_ROOT))[0])
        if not (url.startswith(_ROOT) and path in self._resources):
            self.missing.append(path)
            return plutoprint.ResourceData(b"")
        kind = mimetypes.guess_type(path)[0] or ""
        return plutoprint.ResourceData(self._resources[path], kind, "utf-8")


def render(html: str, folder: str, resources: dict[str, bytes]) -> bytes:
    if _IMAGE_WITH_NO_SOURCE.search(_COMMENT.sub("", html)):
        raise Unrenderable("an image has an empty src")
    if "\0" in html:
        raise Unrenderable("a value holds the character NUL")
    pdf = _pdf_of(html, folder, resources)
    if not _lacks_a_character(pdf):
        return pdf
    # The PDF does not say which character, so leave out more and more until none is lacking.
    html = re.sub(
        r"&#?\w+;", lambda it: it[0] if unescape(it[0]).isascii() else unescape(it[0]), html
    )
    suspects = sorted(set(re.findall(r"[^ -~\t\n\r]", html)))

    def lacks_one_of_first(count: int) -> bool:
        shortened = html.translate(dict.fromkeys(map(ord, suspects[count:])))
        with suppress(Unrenderable):
            return _lacks_a_character(_pdf_of(shortened, folder, resources))
        return False

    count = bisect_left(range(len(suspects)), True, key=lacks_one_of_first)
    character = suspects[count - 1] if count else None
    named = f"{character!r} (U+{ord(character):04X})" if character else "one of its characters"
    raise Unrenderable(f"no font has {named}; add one with @font-face and font-family")


def _pdf_of(html: str, folder: str, resources: dict[str, bytes]) -> bytes:
    book, pdf = plutoprint.Book(plutoprint.PAGE_SIZE_A4), io.BytesIO()
    book.custom_resource_fetcher = files = JobFiles(resources)
    base = _ROOT + quote(f"{folder}/" if folder else "")
    book.load_html(html, user_style=_DEFAULT_STYLE, base_url=base)
    book.write_to_pdf_stream(pdf)
    warnings = [line for line in _new_error_output().splitlines() if _WARNING.search(line)]
    if files.missing:
        raise Unrenderable(f"{files.missing[0][:200]!r} is not among the job's files")
    if warnings:
        words = unquote(warnings[0].removeprefix("WARNING: ").replace(_ROOT, ""))[:200]
        raise Unrenderable(words[0].lower() + words[1:])
    return pdf.getvalue()


def _lacks_a_character(pdf: bytes) -> bool:
    return f"+{_LAST_RESORT}".encode() in pdf


def _new_error_output() -> str:
    """An image or a font that cannot be read is only a warning on stderr, which is a file here."""
    written = os.pread(2, min(os.lseek(2, 0, os.SEEK_CUR), 2**24), 0)
    if written:
        os.ftruncate(2, 0)
        os.lseek(2, 0, os.SEEK_SET)
    return written.decode(errors="replace")


def _set_up_fonts(folder: Path) -> None:
    """Only Roboto, so that a page looks the same on every machine, even one with no fonts."""
    _write_last_resort_font(folder / "last-resort.ttf")
    (folder / "roboto").symlink_to(font_roboto.font_directory)
    (folder / "fonts.conf").write_text(
        """
        <fontconfig>
          <dir prefix="relative">.</dir>
          <cachedir prefix="xdg">cache</cachedir>
          <match><edit name="family" mode="append_last" binding="strong">
            <string>Roboto</string>
          </edit></match>
        </fontconfig>""".strip()
    )
    os.environ.update(FONTCONFIG_FILE=str(folder / "fonts.conf"), XDG_CACHE_HOME=str(folder))


def _write_last_resort_font(path: Path) -> None:
    """A font that claims every visible character, so that a PDF names it if no other has one."""
    font = FontBuilder(1000, isTTF=True)
    font.setupGlyphOrder(names := [".notdef", "any"])
    font.setupCharacterMap({})
    table = CmapSubtable.newSubtable(13)
    table.platformID, table.platEncID, table.language = 3, 10, 0
    table.cmap = dict.fromkeys(filter(_is_visible, chain(*_CODE_POINTS)), "any")
    font.font["cmap"].tables = [table]
    # Any outline will do, but text with none would be left out of the PDF.
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    pen.lineTo((500, 0))
    pen.lineTo((0, 500))
    pen.closePath()
    font.setupGlyf(dict.fromkeys(names, pen.glyph()))
    font.setupHorizontalMetrics(dict.fromkeys(names, (500, 0)))
    font.setupHorizontalHeader()
    font.setupNameTable({"familyName": _LAST_RESORT, "psName": _LAST_RESORT})
    font.save(path)


def _is_visible(code: int) -> bool:
    is_variation_selector = 0xFE00 <= code <= 0xFE0F
    return not (is_variation_selector or unicodedata.category(chr(code)) in ("Zs", "Cf", "Cs"))


def _send(answer: bytes | str) -> None:
    message = msgpack.encode(answer)
    sys.stdout.buffer.write(len(message).to_bytes(4) + message)
    sys.stdout.buffer.flush()


def serve(fonts: Path, processor_seconds: int, memory_bytes: int, pdf_bytes: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # macOS refuses this limit.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))
    sets: dict[int, dict[str, bytes]] = {}
    _set_up_fonts(fonts)
    with TemporaryFile() as errors:
        os.dup2(errors.fileno(), 2)
        _send("")
        while size := int.from_bytes(sys.stdin.buffer.read(4)):
            html, folder, number, resources = msgpack.decode(sys.stdin.buffer.read(size))
            if resources is not None:
                sets[number] = resources
            # Processor time, so that a busy machine fails no record. The signal ends the process.
            signal.setitimer(signal.ITIMER_PROF, processor_seconds)
            try:
                pdf = render(html, folder, sets[number])
                _send(pdf if len(pdf) <= pdf_bytes else f"the PDF is over {pdf_bytes >> 20} MiB")
            except (Unrenderable, plutoprint.Error) as problem:
                _send(str(problem))


if __name__ == "__main__":
    try:
        serve(Path(sys.argv[1]), *map(int, sys.argv[2:]))
    finally:
        # Its parent would remove the folder, but may have been killed.
        shutil.rmtree(sys.argv[1], ignore_errors=True)
