"""PDFs from `[documents]`, judged by what a PDF reader finds in them."""

import asyncio
import base64
import tempfile
from pathlib import Path

import font_roboto
import psutil
import pypdfium2
import pytest
from fontTools.ttLib import TTFont

from fanfold import Failed
from fanfold_contracts.engine.errors import UsageError
from fanfold_jobs import read_job
from fanfold_jobs.documents import renderer
from tests.harness.statements import pages_of
from tests.jobs.pictures import PNG

TABLE = '[documents.page]\nhtml = { file = "pages/page.html" }'


@pytest.fixture
def document(plan_of, tmp_path, variables):
    """Compiles the page as stored. Its files are then deleted, as a replica has none of them."""

    def compile_page(html, files=None):
        paths = {
            tmp_path / name: it for name, it in {"pages/page.html": html, **(files or {})}.items()
        }
        for path, content in paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        [lookup] = plan_of(more=TABLE).lookups
        for path in paths:
            path.unlink()

        async def render(**customer):
            file = await lookup.fetch(variables | {"customer": customer})
            assert (file["content_type"], file["filename"]) == ("application/pdf", "page.pdf")
            return file.content

        return render

    return compile_page


def is_red(pdf):
    """The colour near the top left corner of the page's content."""
    bitmap = pypdfium2.PdfDocument(pdf)[0].render(rev_byteorder=True)
    at = 90 * bitmap.stride + 90 * bitmap.n_channels
    return bytes(bitmap.buffer[at : at + 3]) == b"\xff\0\0"


def workers():
    children = psutil.Process().children()
    return [
        it for it in children if it.status() != "zombie" and "worker.py" in " ".join(it.cmdline())
    ]


@pytest.mark.parametrize(
    ("html", "files"),
    [
        ('<img width=99 src="logo.png">', {"pages/logo.png": PNG}),
        ("<IMG width=99 SRC=../art/a%20b.png?v=1>", {"art/a b.png": PNG}),
        ('<img width=99 src="logo-{{ customer.brand }}.png">', {"pages/logo-ü.png": PNG}),
        ("""<img width=99 src="{{ 'a.png' if true else 'b.png' }}">""", {"pages/a.png": PNG}),
        (
            '<img width=99 src="{% if false %}a.png{% else %}b.png{% endif %}">',
            {"pages/b.png": PNG},
        ),
        ('<img width=99 src="data:image/png;base64,{{ customer.photo }}">', {}),
        (
            '<link rel="stylesheet" href="css/a.css"><div></div>',
            {
                "pages/css/a.css": '@import "b.css";'.encode("utf-16"),
                "pages/css/b.css": "div { height: 99px; background: url('red.png') }",
                "pages/css/red.png": PNG,
            },
        ),
    ],
)
async def test_an_image_of_the_job_is_shown(document, html, files):
    assert is_red(await document(html, files)(brand="ü", photo=base64.b64encode(PNG).decode()))


async def test_the_jobs_font_has_what_the_default_lacks(document, tmp_path):
    font = TTFont(Path(font_roboto.font_directory, "Roboto-Black.ttf"))
    for table in font["cmap"].tables:
        table.cmap[ord("山")] = table.cmap.get(ord("W"), ".notdef")
    font.save(tmp_path / "made.ttf")
    render = document(
        """<style>@font-face { font-family: Own; src: url(own.ttf) }</style>
        <p style="font-family: Own">{{ customer.own }}<p>{{ customer.plain }}""",
        {"pages/own.ttf": (tmp_path / "made.ttf").read_bytes()},
    )
    assert b"Roboto-Black" in await render(own="山", plain="a")
    with pytest.raises(Failed, match="no font has '山'"):
        await render(own="a", plain="山")


async def test_what_only_looks_unusual_is_rendered(document):
    start = '<!-- <img src=""> --><details><summary>a</summary></details><pre>a\tb</pre>'
    render = document(
        start + "<p style='font-variant: small-caps'>a<ul><li><ul><li>{{ customer.name }}"
    )
    [page] = pages_of(await render(name="Łódź\u202fЖ\u200b\u200e λ\u3000office e\u0301"))
    assert "Łódź Ж λ office é" in page


@pytest.mark.parametrize(
    ("html", "value", "reason"),
    [
        ("<p>é{{ customer.v }}ü", "a😀", r"no font has '😀' \(U\+1F600\)"),
        ("<p>{{ customer.v }}", "\U000f0001", "no font has .*U.F0001"),
        ("<img src={{ customer.v }} >", "", "an image has an empty src"),
        ("<p>&auml;&#x2713;&lt;", "", "no font has '✓'"),
        ("<style>p::after { content: '\\2713' }</style><p>é", "", "no font has one of its char"),
        ("<p>{{ customer.v }}", "a\0b", "a value holds the character NUL"),
        ('<img src="gone.png">', "", "'pages/gone.png' is not among the job's files"),
        ('<img src="{{ customer.v }}">', "", "an image has an empty src"),
        ('<img src="data:image/png;base64,{{ customer.v }}">', "", "an image has an empty src"),
        ('<img src="data:image/png;base64,{{ customer.v }}">', "AAAA", "unable to load image"),
        ('<img src="bad.png">', "", "unable to load image 'pages/bad.png'"),
        ('<link rel=stylesheet href="gone.css">', "", "'pages/gone.css' is not among"),
        (
            "<style>@font-face { font-family: a; src: url(bad.png) }</style>"
            "<p style='font: 9pt a'>a",
            "",
            "unable to load font",
        ),
    ],
)
async def test_a_gap_fails_the_record_with_its_cause(document, html, value, reason):
    with pytest.raises(Failed, match=f"^documents.page: {reason}"):
        await document(html, {"pages/bad.png": b"no picture"})(v=value)


async def test_a_customers_data_names_no_file_and_no_url(document, stand_in, tmp_path):
    server = await stand_in(lambda _: {})
    (private := tmp_path / "private.png").write_bytes(PNG)
    render = document('<img src="{{ customer.photo }}">')
    for photo in server.url, private, private.as_uri(), "../private.png":
        with pytest.raises(Failed, match="is not among the job's files"):
            await render(photo=str(photo))
    assert server.received == []


async def test_a_file_outside_the_jobs_folder_is_not_stored(job_file, tmp_path):
    (tmp_path / "private.png").write_bytes(PNG)
    (tmp_path / "job").mkdir()
    page = f"<img src='../private.png'><img src='{tmp_path}/private.png'>"
    path = job_file(more=f'[documents.page]\nhtml = "{page}"').rename(tmp_path / "job" / "job.toml")
    assert read_job(path).resources == {}


async def test_a_page_past_a_limit_fails_alone(document, monkeypatch):
    monkeypatch.setattr(renderer, "PROCESSOR_SECONDS", 1)
    monkeypatch.setattr(renderer, "MEMORY_BYTES", 500 * 2**20)
    render = document("{{ customer.html | safe }}")
    slow = "<table><tr><td>" * 40 + "a b " * 500_000
    large = "<div style='height: 4000000000px'>" + "<i>a</i>" * 800_000

    outcomes = await asyncio.gather(
        *(render(html=html) for html in (slow, "one", large, "two")), return_exceptions=True
    )

    assert [pages_of(outcomes[at]) for at in (1, 3)] == [["one"], ["two"]]
    for failure in outcomes[0], outcomes[2]:
        assert isinstance(failure, Failed)
        assert "takes over 1 s" in str(failure) or "over 500 MiB" in str(failure)


async def test_a_process_that_was_killed_fails_no_record_and_leaves_no_file(
    document, tmp_path, monkeypatch
):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.chdir(scratch)
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    render = document("<p>{{ customer.name }}")
    await render(name="one")
    [worker] = workers()
    worker.kill()
    assert pages_of(await render(name="two")) == ["two"]
    assert len(list(scratch.iterdir())) == 1, "Only the new process has a folder."


@pytest.mark.parametrize(
    ("more", "problem"),
    [
        ("[documents.page]", "documents.page.html is missing"),
        ('[documents.customer]\nhtml = "a"', "documents.customer needs another name"),
        ('[lookups.a]\nurl = "http://a"\n[documents.a]\nhtml = "a"', "as a lookup has this one"),
        ('[documents.a]\nhtml = "{{ secret.KEY }}"', "documents.a.html uses a secret"),
    ],
)
def test_a_wrong_document_is_refused(job_file, more, problem):
    with pytest.raises(UsageError, match=problem):
        read_job(job_file(more=more))
