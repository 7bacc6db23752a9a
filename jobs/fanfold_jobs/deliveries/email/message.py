"""One record's e-mail, as it is recorded and as a person is shown it."""

from msgspec import Struct

from fanfold.connectors.mail.mailbox import Mailbox


class AttachedFile(Struct, frozen=True, kw_only=True):
    """An attachment. Its content is recorded already, as the lookup's reply."""

    lookup: str
    filename: str
    content_type: str
    size: int


class ComposedEmail(Struct, frozen=True, kw_only=True, omit_defaults=True):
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

    def readable(self) -> str:
        addresses = self.address_headers | {"Bcc": self.bcc}
        lines = [f"{name}: {', '.join(map(str, it))}" for name, it in addresses.items() if it]
        lines.append(f"Subject: {self.subject}")
        lines += (f"{name}: {value}" for name, value in self.headers.items())
        lines += (
            f"Attachment: {each.filename} ({each.content_type}, {each.size:,} bytes)"
            for each in self.enclosures
        )
        if self.text is not None:
            lines += "", self.text
        if self.html is not None:
            lines += "", "--- HTML ---", self.html
        return "\n".join(lines)
