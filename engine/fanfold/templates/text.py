"""A template that gives text."""

from dataclasses import replace
from typing import Self

from jinja2 import nodes

from fanfold.templates.escaping import PRINTERS, Landing
from fanfold.templates.program import Variables, compiled, compiling, follow, run_within_budget
from fanfold.templates.rewriting import Rewriter, path_of
from fanfold.templates.sandbox import SANDBOXES
from fanfold.templates.scope import Scope
from fanfold.templates.values import Unrenderable
from fanfold_contracts.limits import TEMPLATE_OUTPUT_CHARACTERS

_Piece = str | tuple[str, ...]


class Text:
    def __init__(self, source: str, scope: Scope, landing: Landing = Landing.TEXT) -> None:
        self.key = scope.key
        self._print = PRINTERS[landing]
        with compiling(scope, source):
            tree = SANDBOXES[False].parse(source)
            if "\r\n" in source:
                # Jinja reads every line break as \n.
                for literal in tree.find_all(nodes.TemplateData):
                    literal.data = literal.data.replace("\n", "\r\n")
            self.variables, self.secrets = scope.check(tree)
            self._pieces = _plain_pieces(tree)
            self._template = compiled(Rewriter(landing).visit(tree), html=landing is Landing.HTML)

    @classmethod
    def of(cls, given: str | dict[str, str], scope: Scope, landing: Landing = Landing.TEXT) -> Self:
        """From its source or from `{ file = … }`, whose extension may say where values land."""
        if isinstance(given, str):
            return cls(given, scope, landing)
        name = given["file"]
        landing = Landing.of_file(name) if landing is Landing.TEXT else landing
        return cls(scope.files[name], replace(scope, key=f"{scope.key} ({name})"), landing)

    def render(self, variables: Variables) -> str:
        text = self.substitute(variables)
        return self.interpret(variables) if text is None else text

    def interpret(self, variables: Variables) -> str:
        return run_within_budget(self.key, self._template.render, variables)

    def substitute(self, variables: Variables) -> str | None:
        """The short cut for literal text and `{{ a.b }}`. It leaves every failure to Jinja."""
        if self._pieces is None:
            return None
        texts, size = [], 0
        try:
            for piece in self._pieces:
                text = (
                    piece if isinstance(piece, str) else self._print(follow(piece, variables), "")
                )
                size += len(text)
                if size > TEMPLATE_OUTPUT_CHARACTERS:
                    return None
                texts.append(text)
        except (Unrenderable, ValueError):
            return None
        return "".join(texts)


def _plain_pieces(tree: nodes.Template) -> list[_Piece] | None:
    pieces: list[_Piece] = []
    for statement in tree.body:
        if not isinstance(statement, nodes.Output):
            return None
        for node in statement.nodes:
            piece = node.data if isinstance(node, nodes.TemplateData) else path_of(node)
            if piece is None:
                return None
            pieces.append(piece)
    return pieces
