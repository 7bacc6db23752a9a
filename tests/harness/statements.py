"""The statement that `fanfold init` writes, and reading a PDF back."""

import pypdfium2

from fanfold_cli.starter_job import starter_files


def write_templates(folder, lines=b"lines"):
    """With the statement's lines taken from a lookup."""
    for name, content in starter_files().items():
        if not name.endswith((".toml", ".jsonl")):
            (folder / name).write_bytes(content.replace(b"customer.lines", lines))


def pages_of(pdf):
    """Each page's words, with one space between two."""
    with pypdfium2.PdfDocument(pdf) as document:
        return [" ".join(page.get_textpage().get_text_range().split()) for page in document]
