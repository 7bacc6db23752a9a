"""How far a source has been read, in a form that can be stored."""

from typing import Self

import msgspec

from fanfold.connectors.redaction import Concealed, Redactor
from fanfold_jobs.sources.api.paging import Position


class PagingHistory(msgspec.Struct, frozen=True, array_like=True):
    """Enough of the way so far to notice a circle across retries, by Brent's method,
    and to compare the rows read with a stated total."""

    replies: int = 0
    landmark: str = ""
    empty_in_a_row: int = 0
    left_out: int = 0
    """Rows that the replies held and a filter in `items` dropped."""
    page_size: int = 0
    """The rows of the first reply. The first release did not store it."""
    last_by_total: str = ""
    """The digest of the previous page, if a stated total made that page the last."""

    def past(self, fingerprint: str, *, kept: int, listed: int) -> "PagingHistory":
        replies = self.replies + 1
        return PagingHistory(
            replies=replies,
            landmark=fingerprint if replies.bit_count() == 1 else self.landmark,
            empty_in_a_row=0 if kept else self.empty_in_a_row + 1,
            left_out=self.left_out + listed - kept,
            page_size=self.page_size if self.replies else listed,
        )


class Cursor(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where to go on reading. Secrets in a link or a value are stored only by their names."""

    link: Concealed | None = None
    value: Concealed | int | None = None
    before: int = 0
    """Rows in the replies before this one."""
    taken: int = 0
    """Rows of this reply that have been handed over."""
    digest: str = ""
    """Of those rows' keys, to tell whether the reply still begins with the same rows."""
    trail: PagingHistory = PagingHistory()

    @classmethod
    def at(
        cls,
        position: Position,
        redactor: Redactor,
        trail: PagingHistory,
        before: int,
        taken: int = 0,
        digest: str = "",
    ) -> Self:
        link, value = position.link, position.value
        return cls(
            link=None if link is None else redactor.conceal(link),
            value=redactor.conceal(value) if isinstance(value, str) else value,
            before=before,
            taken=taken,
            digest=digest,
            trail=trail,
        )

    @classmethod
    def decode(cls, text: str) -> Self:
        return msgspec.json.decode(text, type=cls)

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()

    def position(self, redactor: Redactor) -> Position:
        return Position(
            link=None if self.link is None else redactor.reveal(self.link),
            value=redactor.reveal(self.value) if isinstance(self.value, list) else self.value,
        )
