"""An e-mail as MIME, in the same bytes each time.

`EmailMessage` takes many times as long, and decodes data that looks like an encoded word. Only the
message is recorded, and `fanfold show` makes its bytes again, so a release must not change them.
"""

import binascii
import re
from collections.abc import Sequence
from email.header import Header
from email.utils import encode_rfc2231

from fanfold.connectors.mail.envelope import Envelope
from fanfold.connectors.mail.mailbox import MAX_LINE, address_lines, is_plain
from fanfold_jobs.deliveries.email.message import AttachedFile, ComposedEmail

_BASE64_LINE = 76


def envelope_of(message: ComposedEmail) -> Envelope:
    headers = {"Subject": message.subject, "Date": message.date, "Message-ID": message.message_id}
    headers |= {**message.headers, "MIME-Version": "1.0"}
    texts = [] if message.text is None else [_text("plain", message.text)]
    if message.html is not None:
        images = [_file(each) for each in message.enclosures if each.content_id]
        texts.append(_multipart("related", [_text("html", message.html), *images]))
    files = [_file(each) for each in message.enclosures if not each.content_id]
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


def _file(attachment: AttachedFile) -> str:
    name, base64, content_id = attachment.filename, attachment.base64, attachment.content_id
    identity = f"Content-ID: <{content_id}>\r\n" if content_id else ""
    quotable = is_plain(name) and not re.search('["<]', name)
    filename = f'filename="{name}"' if quotable else f"filename*={encode_rfc2231(name, 'utf-8')}"
    return (
        f"Content-Type: {attachment.content_type}\r\n{identity}"
        f"Content-Disposition: {'inline' if content_id else 'attachment'};\r\n {filename}\r\n"
        "Content-Transfer-Encoding: base64\r\n\r\n"
    ) + "\r\n".join([base64[at : at + _BASE64_LINE] for at in range(0, len(base64), _BASE64_LINE)])


def _multipart(kind: str, parts: Sequence[str]) -> str:
    if len(parts) == 1:
        return parts[0]
    # Neither quoted-printable nor Base64 can spell "=_".
    boundary = f"=_{kind}"
    root = ' type="text/html";' if kind == "related" else ""
    return (
        f'Content-Type: multipart/{kind};{root} boundary="{boundary}"\r\n\r\n'
        + "".join(f"--{boundary}\r\n{part}\r\n" for part in parts)
        + f"--{boundary}--\r\n"
    )
