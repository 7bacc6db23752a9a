"""Rewriting a parsed template so that it is strict, escaped and bounded, and names its fields."""

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

from fanfold_jobs.templates.escaping import ENCODERS, ESCAPING_FILTERS, OutputContext

# `default` takes a blank cell for a missing one. These variables hold no cells, so a blank
# parameter or reply field was meant to be blank.
_NOT_ROWS = ("params", "reply")


def label_of(node: nodes.Node | None) -> str:
    match node:
        case nodes.Name():
            return node.name
        case nodes.Getattr():
            return f"{label_of(node.node)}.{node.attr}"
        case nodes.Getitem():
            index = repr(node.arg.value) if isinstance(node.arg, nodes.Const) else None
            return f"{label_of(node.node)}[{index or label_of(node.arg)}]"
        case nodes.Filter() if node.name in ENCODERS:
            return label_of(node.node)
        case nodes.Filter():
            return f"{label_of(node.node)} | {node.name}"
        case nodes.Call():
            return f"{label_of(node.node)}()"
        case nodes.Or():
            return label_of(node.right)
    return "a value"


def path_of(node: nodes.Node) -> tuple[str, ...] | None:
    """The names in an expression that is nothing but `a.b['c']`."""
    match node:
        case nodes.Name():
            return (node.name,)
        case nodes.Getattr(attr=name) | nodes.Getitem(arg=nodes.Const(value=str(name))):
            start = path_of(node.node)
            return start and (*start, name)
    return None


def through(name: str, node: nodes.Expr | None, *arguments: str | nodes.Expr) -> nodes.Filter:
    given = [nodes.Const(each) if isinstance(each, str) else each for each in arguments]
    return nodes.Filter(node, name, given, [], None, None, lineno=1)


class Rewriter(NodeTransformer):
    def __init__(self, context: OutputContext = OutputContext.TEXT) -> None:
        self._context = context

    def visit_Output(self, node: nodes.Output) -> nodes.Node:
        node.nodes = [self._printed(child) for child in node.nodes]
        return node

    def _printed(self, node: nodes.Expr) -> nodes.Expr:
        if isinstance(node, nodes.TemplateData):
            return node
        context = self._context
        if isinstance(node, nodes.Filter) and node.name in ESCAPING_FILTERS.get(context, ()):
            context = OutputContext.TEXT
        return self.labelled(f":{context}-text", node)

    def labelled(self, name: str, node: nodes.Expr) -> nodes.Expr:
        label = label_of(node)
        return through(name, self.visit(node), label)

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        node.nodes = [self.labelled(":text-text", child) for child in node.nodes]
        return through(":charged", node)

    def visit_Getattr(self, node: nodes.Getattr) -> nodes.Node:
        labels = label_of(node.node), label_of(node)
        return through(":field", self.visit(node.node), node.attr, *labels)

    def visit_Getitem(self, node: nodes.Getitem) -> nodes.Node:
        if isinstance(node.arg, nodes.Slice):
            node.node, node.arg = self.labelled(":present", node.node), self.visit(node.arg)
            return through(":charged", node)
        labels = label_of(node.node), label_of(node)
        return through(":field", self.visit(node.node), self.visit(node.arg), *labels)

    def visit_Filter(self, node: nodes.Filter) -> nodes.Node:
        label, path = label_of(node.node), node.node and path_of(node.node)
        self.generic_visit(node)
        if node.name in ENCODERS:
            return node
        if node.name in ("d", "default") and path and path[0] in _NOT_ROWS:
            node.name = ":unless-null"
        node.args = [nodes.Const(node.name), nodes.Const(label), *node.args]
        node.name = ":filter"
        return node

    def visit_Call(self, node: nodes.Call) -> nodes.Node:
        if not isinstance(method := node.node, nodes.Getattr):
            return self.generic_visit(node)
        call = through(":method", method.node, method.attr, label_of(method.node), *node.args)
        call.kwargs, call.dyn_args, call.dyn_kwargs = node.kwargs, node.dyn_args, node.dyn_kwargs  # type: ignore[assignment]
        return self.generic_visit(call)

    def _visit_arithmetic(self, node: nodes.BinExpr) -> nodes.Node:
        node.left = self.labelled(":present", node.left)
        node.right = self.labelled(":present", node.right)
        return node

    visit_Add = visit_Sub = visit_Mul = visit_Div = _visit_arithmetic
    visit_FloorDiv = visit_Mod = visit_Pow = _visit_arithmetic

    def visit_CondExpr(self, node: nodes.CondExpr) -> nodes.Node:
        node.expr2 = node.expr2 or nodes.Const("")
        return self.generic_visit(node)

    def visit_For(self, node: nodes.For) -> nodes.Node:
        label = label_of(node.iter)
        self.generic_visit(node)
        if node.find(nodes.Include):
            # Jinja makes `loop` only for a body that names it, and does not look in included files.
            node.body.insert(0, nodes.ExprStmt(nodes.Name("loop", "load")))
        node.iter = through(":counted", through(":present", node.iter, label))  # type: ignore[arg-type]
        return node

    def visit_Include(self, node: nodes.Include | nodes.Extends) -> nodes.Node:
        node.template = through(":included", self.visit(node.template))
        return node

    visit_Extends = visit_Include

    def visit_AssignBlock(self, node: nodes.AssignBlock) -> nodes.Node:
        self.generic_visit(node)
        if self._context in ESCAPING_FILTERS:
            node.filter = through(":escaped", node.filter)
        return node
