"""A `[documents.NAME]` table. To a record, it is a lookup that gives a file."""

from functools import partial
from typing import Annotated

from fanfold_jobs.calls.errors import prefixed_errors
from fanfold_jobs.calls.file import File
from fanfold_jobs.calls.pools import Pools
from fanfold_jobs.documents.renderer import PROCESSES, Renderer
from fanfold_jobs.keys.table import Table, doc
from fanfold_jobs.keys.values import TextOrFile
from fanfold_jobs.lookups.lookup import Load, Lookup, LookupTable
from fanfold_jobs.templates.escaping import OutputContext
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.resources import linked_files, links_of
from fanfold_jobs.templates.scope import Scope
from fanfold_jobs.templates.text import Text

# Enough that each process finds its next page waiting, while earlier PDFs are being stored.
_AS_A_LOOKUP = LookupTable(format="bytes", concurrency=16 * PROCESSES)


class DocumentTable(Table, frozen=True, kw_only=True):
    html: Annotated[TextOrFile, doc("The page, in which values are escaped.")]
    filename: (
        Annotated[str, doc("A template. By default, the document's name with .pdf.")] | None
    ) = None

    def compile(self, name: str, scope: Scope, pools: Pools) -> Lookup:
        return PdfDocument(name, self, scope, pools)


class PdfDocument(Lookup):
    def __init__(self, name: str, table: DocumentTable, scope: Scope, pools: Pools) -> None:
        super().__init__(name, _AS_A_LOOKUP, scope, pools)
        self.step, self.rate = f"render {name}", None
        self._html = Text.of(table.html, scope.at("html"), OutputContext.HTML)
        self._filename = Text(table.filename or f"{name}.pdf", scope.at("filename"))
        self._resources = linked_files(links_of(self._html), scope.at("html"))
        self._renderer = pools.shared("pdf", Renderer, Renderer.close)

    async def _prepare(self, variables: Variables) -> tuple[bytes, Load]:
        return b"", partial(self._render, variables)

    async def _render(self, variables: Variables) -> File:
        template = self._html.choose(variables)
        html, filename = template.render(variables), self._filename.render(variables).strip()
        with prefixed_errors(self.key):
            pdf = await self._renderer.render(html, template.folder, self._resources)
        return File(pdf, "application/pdf", filename)
