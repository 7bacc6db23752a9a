"""Finding the values that a template escapes or encodes itself, so that it isn't done twice."""

from collections.abc import Callable, Iterator

from jinja2 import nodes


class ManualEscapes:
    """Holds each expression that has a marked node in it, or uses a name made from such a one."""

    def __init__(self, tree: nodes.Node, is_marked: Callable[[nodes.Node], bool]) -> None:
        self._is_marked = is_marked
        self._names: set[str] = set()
        bindings = list(_bindings(tree))
        while more := {name for name, it in bindings if name not in self._names and it in self}:
            self._names |= more

    def __contains__(self, node: nodes.Node) -> bool:
        if isinstance(node, nodes.Name) and node.name in self._names:
            return True
        return self._is_marked(node) or any(child in self for child in node.iter_child_nodes())


def operation(node: nodes.Node) -> tuple[str, nodes.Expr | None, list[nodes.Expr]]:
    """The name, the input and the arguments of `input | name(…)` or of `input.name(…)`."""
    match node:
        case nodes.Filter():
            return node.name, node.node, node.args
        case nodes.Call(node=nodes.Getattr() as method):
            return method.attr, method.node, node.args
    return "", None, []


def own_text(node: nodes.Node) -> str | None:
    """What the template itself says here, if the node is literal text or a string."""
    match node:
        case nodes.TemplateData(data=text) | nodes.Const(value=str(text)):
            return str(text)
    return None


def _bindings(tree: nodes.Node) -> Iterator[tuple[str, nodes.Node]]:
    macros = {macro.name: macro for macro in tree.find_all(nodes.Macro)}
    yield from macros.items()
    pairs: list[tuple[nodes.Node, nodes.Node]] = []
    for node in tree.find_all((nodes.Stmt, nodes.Call)):
        match node:
            case nodes.Assign():
                pairs.append((node.target, node.node))
            case nodes.AssignBlock():
                pairs.append((node.target, node))
            case nodes.For():
                pairs.append((node.target, node.iter))
            case nodes.With():
                pairs += zip(node.targets, node.values, strict=True)
            case nodes.Call(node=nodes.Name(name=name)) if name in macros:
                pairs += zip(macros[name].args, node.args, strict=False)
                yield from ((keyword.key, keyword.value) for keyword in node.kwargs)
    for target, source in pairs:
        for each in target, *target.find_all(nodes.Name):
            if isinstance(each, nodes.Name | nodes.NSRef):
                yield each.name, source
