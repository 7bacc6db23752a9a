"""One record's e-mail, as it is recorded and as a person is shown it."""

from msgspec import Struct

from fanfold.connectors.mail.mailbox import Mailbox
from fanfold_jobs.calls.document import Composed


class AttachedFile(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An attachment or, with a `content_id`, an image that the HTML shows."""

    filename: str
    content_type: str
    size: int
    base64: str = ""
    content_id: str | None = None
    lookup: str | None = None
    """Release 0.1.0 recorded this in the place of `base64`, which is in that lookup's reply."""


class ComposedEmail(Composed, frozen=True, kw_only=True):
    """All that is needed to send the same e-mail again. A record's journal stores these fields."""

    message_id: str
    date: str
    sender: Mailbox
    to: list[Mailbox]
    cc: list[Mailbox] = []
    bcc: list[Mailbox] = []
    reply_to: list[Mailbox] = []
    subject: str
    headers: dict[str, str] = {}
    text: str | None = None
    html: str | None = None
    enclosures: list[AttachedFile] = []

    @property
    def recipients(self) -> list[Mailbox]:
        return [*self.to, *self.cc, *self.bcc]

    @property
    def address_headers(self) -> dict[str, list[Mailbox]]:
        return {"From": [self.sender], "To": self.to, "Cc": self.cc, "Reply-To": self.reply_to}

    def readable(self) -> tuple[str | None, str | None]:
        addresses = self.address_headers | {"Bcc": self.bcc}
        lines = [f"{name}: {', '.join(map(str, it))}" for name, it in addresses.items() if it]
        lines.append(f"Subject: {self.subject}")
        lines += (f"{name}: {value}" for name, value in self.headers.items())
        lines += (
            f"{'Image' if each.content_id else 'Attachment'}: {each.filename}"
            f" ({each.content_type}, {each.size:,} bytes)"
            for each in self.enclosures
        )
        if self.text is not None:
            lines += "", self.text
        if self.html is not None:
            lines += "", "--- HTML ---", self.html
        return "text/plain", "\n".join(lines)
