"""The file that an FTP or SFTP URL names."""

from urllib.parse import unquote_to_bytes

from fanfold.base.text import CONTROL
from fanfold.connectors.http.exchange import Request
from fanfold.connectors.redaction import redactor_of
from fanfold.outcomes import Failed


class RemotePath:
    def __init__(self, request: Request) -> None:
        url = request.url
        if url.raw_query_string or url.raw_fragment:
            raise Failed("in the name of a file, write ? as %3F and # as %23")
        self.raw = unquote_to_bytes(url.raw_path)
        text = self.raw.decode(errors="replace")
        # A line break would end an FTP command and begin another.
        if any(CONTROL.search(part) for part in (text, *(request.login or ()))):
            raise Failed("the path, the user or the password holds a control character")
        self.shown = redactor_of(request.secrets).excerpt(text)
        if self.raw.endswith(b"/"):
            raise self.is_a_folder()

    def is_a_folder(self) -> Failed:
        return Failed(f"{self.shown} is a folder, not a file")
