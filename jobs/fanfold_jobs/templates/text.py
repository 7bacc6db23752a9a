"""A template that gives text."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from jinja2 import nodes

from fanfold_contracts.engine.limits import TEMPLATE_OUTPUT_CHARACTERS
from fanfold_jobs.templates.escaping import ENCODERS, PRINTERS, OutputContext
from fanfold_jobs.templates.links import encode_links
from fanfold_jobs.templates.markup import escape_in_json_strings, keep_own_markup, shows_markup
from fanfold_jobs.templates.program import Variables, compiled, compiling, follow, run_within_budget
from fanfold_jobs.templates.rewriting import Rewriter, path_of
from fanfold_jobs.templates.sandbox import SANDBOXES
from fanfold_jobs.templates.scope import Scope
from fanfold_jobs.templates.values import Unrenderable

_Printer = Callable[[Any, str], str]
_Piece = str | tuple[tuple[str, ...], _Printer]


class Text:
    """A compiled template that gives text, with each value escaped for its `context`.

    With no `context`, the template is HTML if its own text shows markup, and otherwise prose.
    """

    def __init__(
        self, source: str, scope: Scope, context: OutputContext | None = OutputContext.TEXT
    ) -> None:
        self.key = scope.key
        with compiling(scope, source):
            tree = SANDBOXES[False].parse(source)
            if "\r\n" in source:
                # Jinja reads every line break as \n.
                for literal in tree.find_all(nodes.TemplateData):
                    literal.data = literal.data.replace("\n", "\r\n")
            self.variables, self.secrets = scope.check(tree)
            context = _add_encoders(tree, context)
            self._pieces = _plain_pieces(tree, PRINTERS[context])
            rewritten = Rewriter(context).visit(tree)
            self._template = compiled(rewritten, scope, html=context is OutputContext.HTML)

    @classmethod
    def of(
        cls, given: str | dict[str, str], scope: Scope, context: OutputContext | None = None
    ) -> Self:
        """From its source or from `{ file = … }`, whose extension may say where values land."""
        if isinstance(given, str):
            return cls(given, scope, context)
        name = given["file"]
        if context in (None, OutputContext.PROSE):
            context = OutputContext.of_file(name) or context
        return cls(scope.files[name], replace(scope, key=f"{scope.key} ({name})"), context)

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


def _add_encoders(tree: nodes.Template, context: OutputContext | None) -> OutputContext:
    """Prepare each value for its own place in the text, and return the context of the whole."""
    unannounced_html = context is None and shows_markup(tree)
    context = OutputContext.HTML if unannounced_html else context or OutputContext.PROSE
    if context not in (OutputContext.TEXT, OutputContext.URL):
        encode_links(tree, html=context is OutputContext.HTML)
    if unannounced_html:
        keep_own_markup(tree)
    elif context is OutputContext.JSON:
        escape_in_json_strings(tree)
    return context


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
