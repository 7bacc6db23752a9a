"""A test run's certificate authority, and what the servers need to speak TLS under it."""

import trustme

from fanfold_cli.local.access import HOST, Access


class Certificates:
    def __init__(self, home):
        self.folder = home / "tls"
        self.authority = self.folder / "authority.pem"
        self.stranger = self.folder / "stranger.pem"
        """An authority that has signed nothing."""
        self.server = self.folder / "server.pem"
        """The servers' key and certificate."""

    def issue(self):
        self.folder.mkdir()
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.authority)
        authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(self.server)
        trustme.CA().cert_pem.write_to_path(self.stranger)
        Access.choose(self.folder, ports_needed=1)

    @property
    def broker_port(self):
        return Access.read(self.folder).ports[0]

    @property
    def broker_config(self):
        return [
            f"listeners.ssl.1 = {HOST}:{self.broker_port}",
            f"ssl_options.certfile = {self.server}",
            f"ssl_options.keyfile = {self.server}",
            "ssl_options.verify = verify_none",
            "ssl_options.fail_if_no_peer_cert = false",
        ]
