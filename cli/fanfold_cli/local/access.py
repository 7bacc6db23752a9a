"""A private server's ports and password, kept between starts."""

import random
import secrets
import socket
from pathlib import Path
from typing import Self

import msgspec

from fanfold_cli.local import paths

HOST = "127.0.0.1"
USER = "fanfold"

# Below the ephemeral range, in which a client that polls a closed port can connect to itself.
_PORTS = range(20000, 32768)


class Access(msgspec.Struct, frozen=True):
    password: str
    ports: list[int]

    @classmethod
    def read(cls, folder: Path) -> Self:
        return msgspec.json.decode((folder / "access.json").read_bytes(), type=cls)

    @classmethod
    def choose(cls, folder: Path, ports_needed: int) -> None:
        """Keep what an earlier start chose, except for a port that has since been taken."""
        path = folder / "access.json"
        known = cls.read(folder) if path.exists() else cls(secrets.token_hex(24), [])
        # Not the global generator, which a program may have seeded like its neighbour's.
        ports = known.ports or random.SystemRandom().sample(_PORTS, ports_needed)
        settled = cls(known.password, [_free(port) for port in ports])
        if settled != known:
            paths.write_file(path, msgspec.json.encode(settled).decode())


def _free(preferred: int) -> int:
    for port in (preferred, *random.SystemRandom().sample(_PORTS, 100)):
        try:
            socket.create_server((HOST, port)).close()
        except OSError:
            continue
        return port
    raise OSError(f"no port is free on {HOST}")
