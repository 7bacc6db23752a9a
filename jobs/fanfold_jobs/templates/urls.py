"""A URL template. The job, its params and its secrets choose the host; a record's data cannot."""

import re
from collections.abc import Sequence
from functools import lru_cache

from yarl import URL

from fanfold.base.text import CONTROL
from fanfold.connectors.http.urls import WEB, quoted
from fanfold.outcomes import Failed
from fanfold_jobs.templates.escaping import OutputContext
from fanfold_jobs.templates.program import Variables
from fanfold_jobs.templates.scope import Scope
from fanfold_jobs.templates.text import Text

LONGEST = 65_536

_BASE = re.compile(r"\{\{.*?\}\}[^/?#{]*|(\w+)://(?:\{\{.*?\}\}|[^/?#{])*", re.I | re.S)
_ORIGIN = re.compile(r"(\w+://[^/?#\s\\]+)([/?#].*)?", re.I)
_CLIMB = re.compile(r"/(?:\.|%2e){1,2}(?:/|$)", re.I)


class UrlTemplate:
    """A compiled URL, whose host is rendered apart from the rest so that data cannot change it."""

    def __init__(self, source: str, scope: Scope, schemes: Sequence[str] = WEB) -> None:
        self._key, self._schemes = scope.key, tuple(schemes)
        source = source.strip()
        whole = Text(source, scope)
        self.variables, self.secrets = whole.variables, whole.secrets
        if not (match := _BASE.match(source)) or (match[1] or schemes[0]).lower() not in schemes:
            raise scope.wrong(f"must begin with {' or '.join(f'{it}://' for it in schemes)}.")
        self._wanted = f"an address such as {schemes[-1]}://example.com/path"
        base, rest = match[0], source[match.end() :]
        self._base = Text(
            base, scope, OutputContext.TEXT if base.startswith("{{") else OutputContext.URL
        )
        if not self._base.variables <= {"params", "secret"}:
            raise scope.wrong("can take its host only from params or a secret, not from data.")
        self._rest = Text(rest, scope, OutputContext.URL)
        self.shown = re.sub(r"//.*@", "//", base)
        """The host as the job file spells it, which is free of secrets."""
        self._constant = None
        try:
            if not self.variables:
                self._constant = self.render({})
            elif not self._base.variables and not self._render_base({}):
                raise scope.wrong(f"is not {self._wanted}.")
        except Failed:
            raise scope.wrong(f"is not {self._wanted}.") from None

    def render(self, variables: Variables) -> URL:
        if self._constant is not None:
            return self._constant
        base, rest = self._render_base(variables), self._render_rest(variables)
        if base is None:
            raise Failed(f"{self._key}: {self.shown} is not {self._wanted}")
        origin, start = base
        tail = start.removesuffix("/") + rest if rest.startswith("/") else start + rest
        if tail[:1] not in "/?#":
            raise Failed(f"{self._key}: a / must follow the host")
        self._check_path(tail)
        return URL(origin + tail, encoded=True)

    def check(self, variables: Variables) -> None:
        """Fail as `render` would, without needing the true address if that is a secret."""
        if self._base.secrets:
            self._check_path(self._render_rest(variables))
        else:
            self.render(variables)

    def _render_base(self, variables: Variables) -> tuple[str, str] | None:
        return _normal_base(self._base.render(variables), self._schemes)

    def _render_rest(self, variables: Variables) -> str:
        rest = self._rest.render(variables)
        if len(rest) > LONGEST:
            raise Failed(f"{self._key}: the URL is over {LONGEST:,} characters long")
        try:
            return quoted(rest)
        except UnicodeError:
            raise Failed(f"{self._key}: a value is not valid Unicode") from None

    def _check_path(self, tail: str) -> None:
        if _CLIMB.search(tail.partition("?")[0].partition("#")[0]):
            raise Failed(f"{self._key}: a part of the path is . or ..")


@lru_cache(maxsize=256)
def _normal_base(base: str, schemes: tuple[str, ...]) -> tuple[str, str] | None:
    """The origin, with an international host in ASCII, and whatever follows it."""
    if CONTROL.search(base) or not (match := _ORIGIN.fullmatch(base.strip())):
        return None
    try:
        # A param may give host:port, and was escaped like any other value.
        origin = URL(re.sub(r"%3A([0-9]+)$", r":\1", match[1]))
        if not re.fullmatch(r"[A-Za-z0-9_.:-]+", origin.raw_host or ""):
            return None
        if origin.scheme not in schemes or origin.port == 0:
            return None
        (origin.raw_host or "").encode("idna")
    except ValueError:
        return None
    return str(origin).removesuffix("/"), quoted(match[2] or "")
