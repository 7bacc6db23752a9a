"""A file: the reply of a `bytes` lookup, a rendered PDF, or an image in an e-mail."""

import binascii
from hashlib import sha256
from typing import Any

from fanfold_contracts.engine.reasons import storable


class File(dict[str, Any]):
    """To templates and functions, a table. JSON has no bytes, so that holds them as Base64."""

    def __init__(
        self,
        content: bytes,
        content_type: str = "application/octet-stream",
        filename: str | None = None,
    ) -> None:
        super().__init__(
            base64=binascii.b2a_base64(content, newline=False).decode(),
            size=len(content),
            content_type=content_type,
            filename=storable(filename) if filename else None,
        )
        self.content = content
        self.digest = sha256(content).hexdigest()


def size_of(value: bytes | File) -> int:
    """In memory."""
    return len(value.content) + len(value["base64"]) if isinstance(value, File) else len(value)
