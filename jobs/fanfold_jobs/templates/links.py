"""Encoding the values that stand in a link, or in an HTML attribute that has no quotes.

A value's place is judged from the template's own text before it, once, when the job is compiled.
"""

import re
from collections.abc import Iterable

from jinja2 import nodes

from fanfold_jobs.templates.manual_escapes import ManualEscapes, operation, own_text
from fanfold_jobs.templates.rewriting import label_of, path_of, through

# Stands for an earlier value in the text that is judged.
_VALUE = "\0"
_LOOK_BACK = 2000
# The places, from the one that changes a value least.
_ENCODERS = ("", ":unquoted", ":path", ":query")

_QUOTED_LINK = re.compile(r"""(?:href|src|action)\s*=\s*\\?(?:"([^"]*)|'([^']*))\Z""", re.I)
_ENDS_A_LINK = re.compile(
    r"""[\s"'`<>|)\\«»\u2010-\u2027\u3001-\u301f\uff01-\uff0f\uff1a-\uff1f]"""
    r"|&(?!amp;|#38;|#x26;)#?\w+;"
)
# A scheme; a query after a host, a path or a value; or a parameter that is added to a value.
_LINK = re.compile(r"://|[/:.\0][^/:.\0?]*\?[^=]+=|^[^=]*\0&")
_IN_A_PARAMETER = re.compile(r"[?&#][^&#=]*=[^&#]*\Z")
_IN_A_PATH = re.compile(r"https?://[^/]+/(?:.*[/#_-])?\Z", re.I)
_PARENTHESES_IN_A_LINK = re.compile(r"\([^():\s]*\)")
_PLACEHOLDER = re.compile(r"%s|\{\}")
_UNQUOTED_ATTRIBUTE = re.compile(
    r"""<[A-Za-z][\w:-]*\s(?:"[^"]*"|'[^']*'|[^"'<>])*=\s*[^\s"'<>]*\Z"""
)
_ENCODED_TEXT = re.compile(r"%[0-9][0-9A-Fa-f]|^&[^&=]+=")


def encode_links(tree: nodes.Node, *, html: bool = False) -> None:
    """Change the tree in place."""
    _LinkEncoder(tree, html).visit(tree, "")


def _encodes(node: nodes.Node) -> bool:
    name, _, args = operation(node)
    last = own_text(args[-1]) if args else None
    return (
        name in ("urlencode", "safe")
        or path_of(node) == ("secret",)
        or (name, last) in (("map", "urlencode"), ("replace", "+"), ("join", "+"))
        or bool(_ENCODED_TEXT.search(own_text(node) or ""))
    )


class _LinkEncoder:
    """Each method takes the text that is printed before a node, and returns it as it is after."""

    def __init__(self, tree: nodes.Node, html: bool) -> None:
        self._html = html
        self._encoded = ManualEscapes(tree, _encodes)

    def visit(self, node: nodes.Node, before: str) -> str:
        match node:
            case nodes.Output() | nodes.Concat():
                for index, piece in enumerate(node.nodes):
                    node.nodes[index], before = self._printed(piece, before)
                return before
            case nodes.Add() if _adds_text(node):
                node.left, before = self._printed(node.left, before)
                node.right, before = self._printed(node.right, before)
                return before
            case nodes.Filter() | nodes.Call() if pieces := _format_pieces(node):
                for index, text in enumerate(pieces[:-1]):
                    node.args[index], before = self._printed(node.args[index], before + text)
                return before + pieces[-1]
            case nodes.If():
                branches = node.body, *(each.body for each in node.elif_), node.else_
                return self._least(self._block(branch, before) for branch in branches)
            case nodes.For():
                return self._least(self._block(it, before) for it in (node.body, node.else_))
            case nodes.Template() | nodes.With() | nodes.Block():
                return self._block(node.body, before)
            case nodes.FilterBlock() if node.filter not in self._encoded:
                return self._block(node.body, before)
            case nodes.Macro() | nodes.AssignBlock() | nodes.CallBlock() | nodes.FilterBlock():
                self._block(node.body, "")
            case _:
                for child in node.iter_child_nodes():
                    self.visit(child, "")
        return before

    def _block(self, statements: Iterable[nodes.Node], before: str) -> str:
        for statement in statements:
            before = self.visit(statement, before)
        return before

    def _printed(self, node: nodes.Expr, before: str) -> tuple[nodes.Expr, str]:
        if (text := own_text(node)) is not None:
            return node, (before + text)[-_LOOK_BACK:]
        if isinstance(node, nodes.Concat) or _adds_text(node) or _format_pieces(node):
            return node, self.visit(node, before)
        if isinstance(node, nodes.CondExpr):
            node.expr1, after = self._printed(node.expr1, before)
            if node.expr2:
                node.expr2, before = self._printed(node.expr2, before)
            return node, self._least([after, before])
        self.visit(node, "")
        # A parameter after a value, as in `?id={{ id }}{{ params.more }}`, adds to the query.
        is_suffix = before.endswith(_VALUE) and (path_of(node) or ("",))[0] == "params"
        if (encoder := self._encoder(before)) and not is_suffix and node not in self._encoded:
            node = through(encoder, node, label_of(node))
        return node, before + _VALUE

    def _least(self, ends: Iterable[str]) -> str:
        """After a choice, a value is encoded only as far as every branch calls for."""
        return min(ends, key=lambda end: _ENCODERS.index(self._encoder(end)))

    def _encoder(self, before: str) -> str:
        # A space does not end a link that stands in an attribute's quotes.
        quoted = _QUOTED_LINK.search(before)
        bare = _ENDS_A_LINK.split(_PARENTHESES_IN_A_LINK.sub("_", before))[-1]
        link = quoted[1] or quoted[2] or "" if quoted else bare
        if _IN_A_PARAMETER.search(link) and (quoted or _LINK.search(link)):
            return ":query"
        if _IN_A_PATH.search(link):
            return ":path"
        return ":unquoted" if self._html and _UNQUOTED_ATTRIBUTE.search(before) else ""


def _format_pieces(node: nodes.Node) -> list[str] | None:
    """For `'a %s b' | format(x)` or `'a {} b'.format(x)`, the text round the arguments."""
    name, subject, args = operation(node)
    if name != "format" or not subject or not args:
        return None
    pieces = _PLACEHOLDER.split(own_text(subject) or "")
    return pieces if len(pieces) == len(args) + 1 else None


def _adds_text(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Add) and any(
        own_text(side) is not None or _adds_text(side) for side in (node.left, node.right)
    )
