"""An e-mail as MIME, in the same bytes each time.

`EmailMessage` takes many times as long, and decodes data that looks like an encoded word.
"""

import binascii
import re
from collections.abc import Sequence
from email.header import Header
from email.utils import encode_rfc2231

from fanfold.connectors.mail.envelope import Envelope
from fanfold.connectors.mail.mailbox import MAX_LINE, address_lines, is_plain
from fanfold_jobs.deliveries.email.message import AttachedFile, ComposedEmail
from fanfold_jobs.templates.program import Variables

_BASE64_LINE = 76


def envelope_of(message: ComposedEmail, variables: Variables) -> Envelope:
    headers = {"Subject": message.subject, "Date": message.date, "Message-ID": message.message_id}
    headers |= {**message.headers, "MIME-Version": "1.0"}
    bodies = {"plain": message.text, "html": message.html}
    texts = [_text(kind, body) for kind, body in bodies.items() if body is not None]
    files = [_file(each, variables[each.lookup]["base64"]) for each in message.enclosures]
    content = (
        address_lines(message.address_headers)
        + "".join(_header(name, value) for name, value in headers.items())
        + _multipart("mixed", [_multipart("alternative", texts), *files])
    )
    ending = "" if content.endswith("\r\n") else "\r\n"
    return Envelope(
        message.message_id, message.sender, message.recipients, (content + ending).encode()
    )


def _header(name: str, value: str) -> str:
    if not is_plain(value) or len(f"{name}: {value}") > MAX_LINE:
        value = Header(value, "utf-8", 76, name).encode(linesep="\r\n")
    return f"{name}: {value}\r\n"


def _text(kind: str, body: str) -> str:
    lines = body.replace("\r\n", "\n").replace("\r", "\n")
    return (
        f"Content-Type: text/{kind}; charset=utf-8\r\n"
        "Content-Transfer-Encoding: quoted-printable\r\n\r\n"
    ) + binascii.b2a_qp(lines.encode()).decode().replace("\n", "\r\n")


def _file(attachment: AttachedFile, base64: str) -> str:
    name = attachment.filename
    quotable = is_plain(name) and not re.search('["<]', name)
    filename = f'filename="{name}"' if quotable else f"filename*={encode_rfc2231(name, 'utf-8')}"
    return (
        f"Content-Type: {attachment.content_type}\r\n"
        f"Content-Disposition: attachment;\r\n {filename}\r\n"
        "Content-Transfer-Encoding: base64\r\n\r\n"
    ) + "\r\n".join([base64[at : at + _BASE64_LINE] for at in range(0, len(base64), _BASE64_LINE)])


def _multipart(kind: str, parts: Sequence[str]) -> str:
    if len(parts) == 1:
        return parts[0]
    # Neither quoted-printable nor Base64 can spell "=_".
    boundary = f"=_{kind}"
    return (
        f'Content-Type: multipart/{kind}; boundary="{boundary}"\r\n\r\n'
        + "".join(f"--{boundary}\r\n{part}\r\n" for part in parts)
        + f"--{boundary}--\r\n"
    )
