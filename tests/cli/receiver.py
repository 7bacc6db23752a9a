"""A customer list and a delivery system whose answers a test can hold back."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

JOB = """
name = "letters"
in_flight = 10

[customers]
url = "http://{address}/customers"

[deliver]
url = "http://{address}/letters"
idempotent = true
json = {{ to = "{{{{ customer.id }}}}", name = "{{{{ customer.name }}}}" }}
"""


class Receiver(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.customers = [{"id": f"c{number}", "name": "Ada"} for number in range(60)]
        self.letters = {}
        self.authorised = True
        self.answering = threading.Event()
        self.answering.set()

    @property
    def job(self):
        return JOB.format(address=f"127.0.0.1:{self.server_port}")

    def assert_everyone_once(self):
        assert sorted(self.letters.values()) == sorted(each["id"] for each in self.customers)

    def handle_error(self, request, client_address):
        """A killed service leaves in mid-call."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(self.server.customers)

    def do_POST(self):
        letter = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.server.authorised:
            return self._answer({}, 401)
        self.server.letters[self.headers["Idempotency-Key"]] = letter["to"]
        self.server.answering.wait()
        return self._answer({})

    def _answer(self, document, status=200):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
