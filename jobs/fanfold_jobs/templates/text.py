"""A template that gives text."""

import posixpath
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from jinja2 import Template, TemplateNotFound, nodes

from fanfold.outcomes import Failed
from fanfold_contracts.engine.limits import TEMPLATE_OUTPUT_CHARACTERS
from fanfold_jobs.assets import closest, path_within, with_wildcards
from fanfold_jobs.templates.escaping import ENCODERS, PRINTERS, OutputContext
from fanfold_jobs.templates.includes import parse_with_includes, refuse_empty
from fanfold_jobs.templates.links import encode_links
from fanfold_jobs.templates.markup import escape_in_json_strings, keep_own_markup, shows_markup
from fanfold_jobs.templates.program import Variables, compiled, compiling, follow, run_within_budget
from fanfold_jobs.templates.rewriting import Rewriter, path_of
from fanfold_jobs.templates.sandbox import INCLUDED
from fanfold_jobs.templates.scope import Scope, names_defined_in
from fanfold_jobs.templates.values import Unrenderable

_Printer = Callable[[Any, str], str]
_Piece = str | tuple[tuple[str, ...], _Printer]


class Text:
    """A compiled template that gives text, with each value escaped for its `context`.

    With no `context`, the template is HTML if its own text shows markup, and otherwise prose.
    With a `folder`, a path from the job's, it may include the files that it names from there.
    """

    def __init__(
        self,
        source: str,
        scope: Scope,
        context: OutputContext | None = OutputContext.TEXT,
        folder: str | None = None,
    ) -> None:
        self.key, self.folder = scope.key, folder or ""
        parsed = parse_with_includes(source, scope, folder)
        self.sources = [each.source for each in parsed]
        self.variables = self.secrets = frozenset[str]()
        self._templates: dict[str, Template] = {}
        with compiling(scope, source):
            trees = [each.tree for each in parsed]
            defined = names_defined_in(trees)
            unannounced_html = context is None and any(map(shows_markup, trees))
        context = OutputContext.HTML if unannounced_html else context or OutputContext.PROSE
        for name, its_source, tree, its_scope in parsed:
            with compiling(its_scope, its_source):
                variables, secrets = its_scope.check(tree, defined)
                self.variables, self.secrets = self.variables | variables, self.secrets | secrets
                _add_encoders(tree, context, unannounced_html)
                if not name:
                    self._pieces = _plain_pieces(tree, PRINTERS[context])
                rewritten = Rewriter(context).visit(tree)
                template = compiled(rewritten, scope, html=context is OutputContext.HTML)
            template.globals[INCLUDED] = self._included
            self._templates[name] = template
        self._template = self._templates.pop("")

    @staticmethod
    def of(
        given: str | dict[str, str], scope: Scope, context: OutputContext | None = None
    ) -> "Text":
        """From its source or from `{ file = … }`, whose extension may say where values land."""
        if isinstance(given, str):
            return Text(given, scope, context, folder="")
        if (name := given["file"]) not in scope.assets.templates:
            return _TextByName(name, scope, context)
        if context in (None, OutputContext.PROSE):
            context = OutputContext.of_file(name) or context
        of_file = replace(scope, key=f"{scope.key} ({name})")
        folder = posixpath.dirname(name.replace("\\", "/"))
        return Text(scope.assets.templates[name], of_file, context, folder)

    @property
    def choices(self) -> list["Text"]:
        """The templates that it may stand for."""
        return [self]

    def choose(self, variables: Variables) -> "Text":
        """The one of its `choices` that is this record's. Raises Failed."""
        return self

    def _included(self, name: str) -> Template:
        if (found := closest(path_within(self.folder, name) or "", self._templates)) is None:
            raise TemplateNotFound(name, f"the job has no file {name[:100]!r} to include")
        return self._templates[found]

    def render(self, variables: Variables) -> str:
        text = self.substitute(variables)
        return self.interpret(variables) if text is None else text

    def interpret(self, variables: Variables) -> str:
        return run_within_budget(self.key, self._template.render, variables)

    def substitute(self, variables: Variables) -> str | None:
        """The fast path, for literal text and `{{ a.b }}`. None leaves any failure to Jinja."""
        if self._pieces is None:
            return None
        texts, size = [], 0
        try:
            for piece in self._pieces:
                text = (
                    piece if isinstance(piece, str) else piece[1](follow(piece[0], variables), "")
                )
                size += len(text)
                if size > TEMPLATE_OUTPUT_CHARACTERS:
                    return None
                texts.append(text)
        except (Unrenderable, ValueError):
            return None
        return "".join(texts)


class _TextByName(Text):
    """A `{ file = … }` whose name holds values, and so stands for every file that matches it."""

    def __init__(self, name: str, scope: Scope, context: OutputContext | None) -> None:
        name = name.replace("\\", "/")
        self.key, self._name = scope.key, Text(name, scope)
        with scope.reading_files():
            files = scope.assets.templates_like(pattern := with_wildcards(name))
        if not files:
            raise scope.wrong(f"names no file: none is like {pattern!r}, with its extension.")
        refuse_empty(files, scope)
        self._texts = {file: Text.of({"file": file}, scope, context) for file in files}
        self.variables = self._name.variables.union(*(it.variables for it in self.choices))

    @property
    def choices(self) -> list[Text]:
        return list(self._texts.values())

    def choose(self, variables: Variables) -> Text:
        if (found := closest(name := self._name.render(variables), self._texts)) is None:
            listed = ", ".join(self._texts)
            raise Failed(f"{self.key}: the job has no file {name[:100]!r}, only {listed}")
        return self._texts[found]

    def render(self, variables: Variables) -> str:
        return self.choose(variables).render(variables)


def _add_encoders(tree: nodes.Template, context: OutputContext, unannounced_html: bool) -> None:
    """Prepare each value for its own place in the text."""
    if context not in (OutputContext.TEXT, OutputContext.URL):
        encode_links(tree, html=context is OutputContext.HTML)
    if unannounced_html:
        keep_own_markup(tree)
    elif context is OutputContext.JSON:
        escape_in_json_strings(tree)


def _plain_pieces(tree: nodes.Template, printer: _Printer) -> list[_Piece] | None:
    pieces: list[_Piece] = []
    for statement in tree.body:
        if not isinstance(statement, nodes.Output):
            return None
        for node in statement.nodes:
            piece = (
                node.data if isinstance(node, nodes.TemplateData) else _plain_value(node, printer)
            )
            if piece is None:
                return None
            pieces.append(piece)
    return pieces


def _plain_value(node: nodes.Node, printer: _Printer) -> _Piece | None:
    if isinstance(node, nodes.Filter) and node.node and (encode := ENCODERS.get(node.name)):
        return _plain_value(node.node, lambda value, label: printer(encode(value, label), label))
    return (path, printer) if (path := path_of(node)) else None
