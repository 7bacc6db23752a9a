"""A template that gives addresses. Only its own text can separate or enclose them.

Values are printed percent-encoded, and decoded once the list has been taken apart.
"""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from fanfold.base.text import trimmed
from fanfold.connectors.mail.limits import RECIPIENTS
from fanfold.connectors.mail.mailbox import Mailbox
from fanfold.outcomes import Failed
from fanfold_jobs.templates.escaping import OutputContext
from fanfold_jobs.templates.program import Variables, compiling
from fanfold_jobs.templates.sandbox import SANDBOXES
from fanfold_jobs.templates.scope import Scope
from fanfold_jobs.templates.text import Text

EMAIL_ADDRESS = re.compile(r"[\w.+'-]{1,64}@[\w-]+(?:\.[\w-]+)+")
"""Finds the usual addresses within any text."""

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_ENTRY = re.compile(rf"(?:{_QUOTED}|[^,;])++")
_NAMED = re.compile(rf"({_QUOTED}\s*|[^<>]*+)<([^<>]*+)>")
_LONGEST = 200_000


class AddressTemplate:
    def __init__(self, sources: Sequence[str], scope: Scope) -> None:
        self._key = scope.key
        self._texts = [
            Text(_percent_kept(each, scope), scope, OutputContext.URL) for each in sources
        ]
        self.fixed: list[Mailbox] | None = None
        """The addresses, if they are the same for every record."""
        try:
            constant = [text for text in self._texts if not text.variables]
            found = [mailbox for text in constant for mailbox in _listed(text.render({}))]
        except (ValueError, Failed) as problem:
            raise scope.wrong(f"is wrong: {problem}.") from None
        if len(constant) == len(self._texts):
            self.fixed = found

    def render(self, variables: Variables) -> list[Mailbox]:
        """Raises Failed."""
        if self.fixed is not None:
            return self.fixed
        try:
            return [mailbox for text in self._texts for mailbox in _listed(text.render(variables))]
        except ValueError as problem:
            raise Failed(f"{self._key}: {problem}") from None


def _percent_kept(source: str, scope: Scope) -> str:
    with compiling(scope, source):
        tokens = list(SANDBOXES[False].lex(source))
    return "".join(text.replace("%", "%25") if kind == "data" else text for _, kind, text in tokens)


def _listed(rendered: str) -> list[Mailbox]:
    if len(rendered) > _LONGEST:
        raise ValueError(f"the value is too long for {RECIPIENTS} addresses")
    entries = [entry.strip() for entry in _ENTRY.findall(rendered)]
    try:
        return [mailbox for entry in entries if (mailbox := _mailbox(entry))]
    except ValueError as problem:
        if "<" in rendered and any(it and "@" not in unquote(it) for it in entries[:-1]):
            raise ValueError(f"{problem}; a name with a comma needs double quotes") from None
        raise


def _mailbox(entry: str) -> Mailbox | None:
    """None for an entry that empty values have left blank."""
    if match := _NAMED.fullmatch(entry):
        name, address = unquote(_unquoted(match[1])), unquote(match[2])
    else:
        name, address = _in_one_value(trimmed(unquote(entry)))
    return Mailbox.of(name, address) if name.strip() or trimmed(address) else None


def _in_one_value(value: str) -> tuple[str, str]:
    """A cell may hold `Name <address>`, unless the name could be a second address."""
    if match := _NAMED.fullmatch(value):
        name = _unquoted(match[1])
        if "@" not in name or name == match[2]:
            return name, match[2]
    return "", value


def _unquoted(name: str) -> str:
    name = name.strip()
    return re.sub(r"\\(.)", r"\1", name[1:-1]) if re.fullmatch(_QUOTED, name) else name
