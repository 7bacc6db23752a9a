"""A template with the files that it includes or extends, which are found before it is compiled."""

from dataclasses import replace
from typing import NamedTuple

from jinja2 import nodes

from fanfold_jobs.assets import path_within
from fanfold_jobs.templates.program import compiling
from fanfold_jobs.templates.sandbox import SANDBOXES
from fanfold_jobs.templates.scope import Scope


class Parsed(NamedTuple):
    name: str
    source: str
    tree: nodes.Template
    scope: Scope


def parse_with_includes(source: str, scope: Scope, folder: str | None) -> list[Parsed]:
    """The template comes first. Names count from `folder`, and with None it may include nothing."""
    found = [_parse("", source, scope)]
    for including in found:
        with compiling(including.scope, including.source):
            statements = list(including.tree.find_all((nodes.Include, nodes.Extends)))
        for statement in statements:
            assert isinstance(statement, nodes.Include | nodes.Extends)
            for name in _files_of(statement, including.scope, folder):
                if all(name != each.name for each in found):
                    of_file = replace(scope, key=f"{scope.key} ({name})")
                    found.append(_parse(name, scope.assets.templates[name], of_file))
    return found


def _parse(name: str, source: str, scope: Scope) -> Parsed:
    with compiling(scope, source):
        tree = SANDBOXES[False].parse(source)
        if "\r\n" in source:
            # Jinja reads every line break as \n.
            for literal in tree.find_all(nodes.TemplateData):
                literal.data = literal.data.replace("\n", "\r\n")
    return Parsed(name, source, tree, scope)


def _files_of(
    statement: nodes.Include | nodes.Extends, scope: Scope, folder: str | None
) -> list[str]:
    if folder is None:
        raise scope.wrong("cannot include or extend another template.")
    name = _pattern_of(statement.template)
    if name.endswith("*") or "{{" in name:
        raise scope.wrong("must include a file by its name, as in 'end.' ~ order.lang ~ '.html'.")
    if (pattern := path_within(folder, name)) is None:
        raise scope.wrong(f"names the file {name!r}, which is outside the job file's folder.")
    with scope.reading_files():
        files = scope.assets.templates_like(pattern)
    if not (files or getattr(statement, "ignore_missing", False)):
        raise scope.wrong(
            f"names the file {pattern!r}, which does not exist;"
            " a name counts from the template that the job file names."
        )
    if isinstance(statement, nodes.Extends):
        refuse_empty(files, scope)
    return files


def refuse_empty(files: list[str], scope: Scope) -> None:
    """For files that stand for the whole letter, which would otherwise go out blank."""
    for name in files:
        if not scope.assets.templates[name].strip():
            raise scope.wrong(f"names the file {name!r}, which is empty.")


def _pattern_of(name: nodes.Node) -> str:
    if isinstance(name, nodes.Concat | nodes.Add):
        return "".join(map(_pattern_of, name.iter_child_nodes()))
    return name.value if isinstance(name, nodes.Const) and isinstance(name.value, str) else "*"
