"""The options in a PostgreSQL URL's query, which providers write for libpq and not for asyncpg.

asyncpg sends an option that it does not know to the server as a setting. So each of libpq's is
carried out here, translated, or refused.
"""

import os
import socket
import ssl
from urllib.parse import parse_qsl

_VERIFY = "write sslmode=verify-full"
# Each option's values that ask for nothing, and what to do about any other value.
_UNSUPPORTED = {
    "gssencmode": (("disable", "prefer"), _VERIFY),
    "gssdelegation": (("0",), "take it out"),
    "require_auth": ((), _VERIFY),
    "requirepeer": ((), "take it out, and protect the socket by its folder's permissions"),
    "sslcertmode": (("allow",), "take it out, and name any client certificate in sslcert="),
    "sslcompression": (("0",), "take it out"),
    "sslcrldir": ((), "join the lists in one file, and write sslcrl=FILE"),
    "sslsni": (("1",), "take it out"),
    "hostaddr": ((), "write the address as the URL's host"),
}
_KEEPALIVES = {
    "keepalives_idle": "TCP_KEEPIDLE",
    "keepalives_interval": "TCP_KEEPINTVL",
    "keepalives_count": "TCP_KEEPCNT",
}
_SSL_MODES = {"true": "require", "1": "require", "false": "disable", "0": "disable"}


class WrongOption(ValueError):
    """The message names an option, and never repeats the URL."""


class Options:
    def __init__(self, query: str) -> None:
        try:
            given = self.for_driver = dict(parse_qsl(query, strict_parsing=True))
        except ValueError:
            raise WrongOption("write its query as name=value, with & between options") from None
        for name, (harmless, advice) in _UNSUPPORTED.items():
            if name in given and given.pop(name) not in harmless:
                raise WrongOption(f"the driver cannot honour {name}; {advice}")
        if name := given.pop("fallback_application_name", ""):
            given.setdefault("application_name", name)

        self.prepared_statements = self._choice("prepared_statements", "true", "false")
        if self._choice("pgbouncer", "true", "false") == "true":
            self.prepared_statements = self.prepared_statements or "false"
        self.shuffles_hosts = self._choice("load_balance_hosts", "disable", "random") == "random"
        self.connect_seconds = self._number("connect_timeout")
        self.target = self._setting("target_session_attrs", "PGTARGETSESSIONATTRS")
        self.socket_options = self._keepalives()

        if mode := given.pop("ssl", ""):
            given.setdefault("sslmode", _SSL_MODES.get(mode, mode))
        if self._choice("requiressl", "0", "1") == "1":
            given.setdefault("sslmode", "require")
        binding = self._choice("channel_binding", "disable", "prefer", "require")
        self.wants_binding = binding == "require"
        self._trusts_system = self._settle_verification()
        self._context: ssl.SSLContext | None = None

    def system_tls(self) -> ssl.SSLContext | None:
        """asyncpg reads authorities only from a file, so the system's need a context of our own."""
        if self._context or not self._trusts_system:
            return self._context
        context = ssl.create_default_context()
        context.set_alpn_protocols(["postgresql"])
        if certificate := self._file("sslcert", "postgresql.crt"):
            password = self.for_driver.get("sslpassword", "")
            context.load_cert_chain(certificate, self._file("sslkey", "postgresql.key"), password)
        if revoked := self._file("sslcrl", "root.crl"):
            context.load_verify_locations(revoked)
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
        if self._setting("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION") == "TLSv1.3":
            context.minimum_version = ssl.TLSVersion.TLSv1_3
        if self._setting("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION") == "TLSv1.2":
            context.maximum_version = ssl.TLSVersion.TLSv1_2
        # The authorities are slow to load, but a user's own files may be renewed at any time.
        self._context = None if certificate or revoked else context
        return context

    def _settle_verification(self) -> bool:
        """Return whether the server's certificate is checked against the system's authorities."""
        mode, root = self._setting("sslmode", "PGSSLMODE"), self._file("sslrootcert", "root.crt")
        # asyncpg has no channel binding. A verified certificate stops the same man in the middle.
        if self.wants_binding or root == "system":
            if mode == "disable":
                asker = "channel_binding=require" if self.wants_binding else "sslrootcert=system"
                raise WrongOption(f"{asker} needs TLS; {_VERIFY}")
            mode = self.for_driver["sslmode"] = "verify-full"
        if not root and "service" in self.for_driver:
            # The service's file may name an authority, and only asyncpg reads that file.
            return False
        if mode == "verify-ca" and not root:
            raise WrongOption(f"sslmode=verify-ca needs sslrootcert=FILE; or {_VERIFY}")
        return mode == "verify-full" and root in (None, "system")

    def _keepalives(self) -> list[tuple[int, int, int]]:
        switch = self._choice("keepalives", "0", "1")
        tuning = [
            (socket.IPPROTO_TCP, getattr(socket, constant), value)
            for name, constant in _KEEPALIVES.items()
            # As in libpq, an option that this operating system lacks has no effect.
            if (value := self._number(name)) and hasattr(socket, constant)
        ]
        if switch == "0" or not (switch or tuning):
            return []
        return [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1), *tuning]

    def _choice(self, name: str, *allowed: str) -> str | None:
        if (value := self.for_driver.pop(name, None)) not in (None, *allowed):
            raise WrongOption(f"{name} must be {' or '.join(allowed)}")
        return value

    def _number(self, name: str) -> int:
        if not (value := self.for_driver.pop(name, "0")).isdecimal():
            raise WrongOption(f"{name} must be a whole number")
        return int(value)

    def _setting(self, name: str, variable: str) -> str | None:
        return self.for_driver.get(name) or os.environ.get(variable)

    def _file(self, name: str, default: str) -> str | None:
        """As libpq looks for it: in the URL, in the environment, and then in the home folder."""
        usual = os.path.expanduser(f"~/.postgresql/{default}")  # noqa: PTH111 - there may be no home
        named = self._setting(name, f"PG{name.upper()}")
        return named or (usual if os.path.isfile(usual) else None)  # noqa: PTH113 - or no access
