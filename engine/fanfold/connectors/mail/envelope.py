"""What a mail server is handed: the envelope and the message's bytes."""

from collections.abc import Sequence

from fanfold.connectors.mail.limits import MAIL_BYTES, RECIPIENTS
from fanfold.connectors.mail.mailbox import Mailbox
from fanfold.outcomes import Failed
from fanfold_contracts.engine.limits import MIB


class Envelope:
    def __init__(
        self, message_id: str, sender: Mailbox, recipients: Sequence[Mailbox], content: bytes
    ) -> None:
        """Every line of the content ends in CRLF."""
        self.message_id, self.sender, self.content = message_id, sender.address, content
        self.recipients = list(dict.fromkeys(each.address for each in recipients))
        addresses = "".join([self.sender, *self.recipients])
        self.needs_utf8 = not (addresses.isascii() and content.isascii())


def check_limits(recipients: Sequence[Mailbox], size: int) -> None:
    if len(recipients) > RECIPIENTS:
        raise Failed(f"the e-mail has over {RECIPIENTS} recipients")
    if size > MAIL_BYTES:
        raise Failed(f"the e-mail is over {MAIL_BYTES // MIB} MiB")
