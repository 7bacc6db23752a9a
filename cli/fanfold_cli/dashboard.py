"""The link that signs a browser in to a local management service."""

import socket

from fanfold import Client
from fanfold_cli.processes.service_process import ServiceProcess

# An address that means "every interface" is not one to browse to.
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}


async def sign_in_link(client: Client, management: ServiceProcess, secret: str) -> str | None:
    """None while that replica is not live. A browser sends the fragment to no server."""
    for owner in await client.owners():
        if owner.alive and (owner.host, owner.pid) == (socket.gethostname(), management.pid):
            host, _, port = owner.http.rpartition(":")
            return f"http://{_LOOPBACK.get(host, host)}:{port}/#token={secret}"
    return None
