"""Sending e-mail from a workflow's step."""

import copy
from datetime import timedelta
from email.errors import InvalidHeaderDefect, MessageError
from email.message import EmailMessage
from email.policy import SMTP, EmailPolicy
from email.utils import formatdate, make_msgid
from typing import Self

from yarl import URL

from fanfold.connectors.mail.envelope import Envelope, check_limits
from fanfold.connectors.mail.limits import CONNECTIONS, TIMEOUT
from fanfold.connectors.mail.mailbox import MAX_LINE, Mailbox, address_lines
from fanfold.connectors.mail.pool import SmtpPool
from fanfold.connectors.mail.server import SmtpServer
from fanfold.outcomes import Failed

_ADDRESS_HEADERS = ("From", "Sender", "To", "Cc", "Bcc", "Reply-To")
_WIDE = SMTP.clone(max_line_length=MAX_LINE)


class _KeepingLinks(EmailPolicy):
    """To fit 78 columns, the standard policy encodes a URL, which breaks List-Unsubscribe."""

    def fold_binary(self, name: str, value: str) -> bytes:
        return (_WIDE if value.isascii() else SMTP).fold_binary(name, value)


_SEVEN_BIT = _KeepingLinks(linesep="\r\n", cte_type="7bit")


class Mailer:
    """Pooled connections to the mail server at an `smtp://` or `smtps://` URL."""

    def __init__(
        self,
        url: str,
        *,
        user: str | None = None,
        password: str | None = None,
        connections: int = CONNECTIONS,
        timeout: timedelta = TIMEOUT,
    ) -> None:
        if connections < 1 or timeout <= timedelta(0):
            raise ValueError("A Mailer's connections and timeout must be above zero.")
        try:
            where = URL(url.strip())
        except ValueError:
            raise ValueError("A Mailer's url is not a valid URL.") from None
        user, password = user or where.user, password or where.password
        if password and not user:
            raise ValueError("A Mailer's password needs a user.")
        login = (user, password or "") if user else None
        try:
            self._server = SmtpServer.at(where, login, f"{where.scheme}://{where.host}", {})
        except ValueError as problem:
            raise ValueError(f"A Mailer's url {problem}.") from None
        self._pool, self._timeout = SmtpPool(connections), timeout.total_seconds()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pool.close()

    async def send(self, message: EmailMessage) -> str:
        """One try, to all recipients or to none. Returns the server's id, or the Message-ID.

        Raises TryAgain, Failed, Unauthorized or OutcomeUnknown.
        """
        try:
            envelope = _envelope_of(message)
        except (ValueError, MessageError) as problem:
            raise Failed(f"the e-mail cannot be sent: {problem}") from None
        return await self._pool.send(self._server, envelope, self._timeout)


def _envelope_of(message: EmailMessage) -> Envelope:
    if not isinstance(message.policy, EmailPolicy):
        raise ValueError("it must be an EmailMessage, not one of email.mime's classes")
    for part in message.walk():
        for name, value in part.items():
            # EmailMessage lets one through at the end of a value, or inside an encoded word.
            if "\n" in value or "\r" in value:
                raise ValueError(f"{name} holds a line break")
    addresses = {name: _mailboxes(message, name) for name in _ADDRESS_HEADERS}
    recipients = [*addresses["To"], *addresses["Cc"], *addresses.pop("Bcc")]
    if not (addresses["From"] and recipients):
        raise ValueError("it needs From, and one of To, Cc and Bcc")
    sender = (addresses["Sender"] or addresses["From"])[0]
    rest = copy.copy(message)
    for name in (*_ADDRESS_HEADERS, "Resent-Bcc"):
        del rest[name]
    if "Date" not in rest:
        rest["Date"] = formatdate(usegmt=True)
    if "Message-ID" not in rest:
        rest["Message-ID"] = make_msgid(domain=sender.domain)
    written = address_lines(addresses).encode() + rest.as_bytes(policy=_SEVEN_BIT)
    check_limits(recipients, len(written))
    content = b"\r\n".join([*written.splitlines(), b""])
    return Envelope(str(rest["Message-ID"]).strip(), sender, recipients, content)


def _mailboxes(message: EmailMessage, name: str) -> list[Mailbox]:
    headers = message.get_all(name, [])
    if any(isinstance(it, InvalidHeaderDefect) for header in headers for it in header.defects):
        raise ValueError(f"{name} is not a list of addresses")
    return [Mailbox.of(it.display_name, it.addr_spec) for each in headers for it in each.addresses]
