"""Logging in to an SSH server, once it has proved which server it is."""

import asyncio
from pathlib import Path

import asyncssh

from fanfold.connectors.http.exchange import Request
from fanfold.connectors.transfer.busy import says_busy
from fanfold.connectors.transfer.host_keys import fingerprints_in
from fanfold.connectors.transfer.network import connecting
from fanfold.connectors.transfer.options import TransferOptions
from fanfold.outcomes import Failed, Unauthorized

_PORT = 22
# In OpenSSH's order, so that the key which people were shown is the first to be offered.
_ALGORITHMS = (
    "ssh-ed25519",
    "ecdsa-sha2-nistp256",
    "ecdsa-sha2-nistp384",
    "ecdsa-sha2-nistp521",
    "rsa-sha2-512",
    "rsa-sha2-256",
)


class _Verifier(asyncssh.SSHClient):
    def __init__(self, trusted: set[str]) -> None:
        self._trusted = trusted
        self.offered: list[asyncssh.SSHKey] = []

    def validate_host_public_key(
        self, host: str, addr: str, port: int, key: asyncssh.SSHKey
    ) -> bool:
        self.offered.append(key)
        return key.get_fingerprint() in self._trusted


async def log_in(request: Request, options: TransferOptions) -> asyncssh.SSHClientConnection:
    user, password = request.login or ("", "")
    if not user:
        raise Failed("SFTP needs a user, as in sftp://user@example.com/path")
    host, port = request.url.raw_host or "", request.url.explicit_port or _PORT
    keys = [_private_key(options.private_key)] if options.private_key else None
    if options.host_key:
        trusted = fingerprints_in(options.host_key)
    else:
        trusted = await asyncio.to_thread(_known_fingerprints, host, port)
    verifier, algorithms = _Verifier(trusted), list(_ALGORITHMS)
    # A server has a key of each kind and shows one a connection. Any of them may be the known one.
    while algorithms:
        try:
            with connecting(options):
                async with asyncio.timeout(options.timeout):
                    return await asyncssh.connect(
                        host,
                        port,
                        username=user,
                        password=password or None,
                        client_keys=keys,
                        client_factory=lambda: verifier,
                        server_host_key_algs=algorithms,
                        # Empty lists leave every key to the verifier. None would accept them all.
                        known_hosts=([], [], []),
                        x509_trusted_certs=None,
                        config=None,
                        agent_path=None,
                        gss_host=None,
                    )
        except asyncssh.PermissionDenied as refusal:
            # asyncssh's own wording names the user and the host, which may hold any words.
            if not refusal.reason.startswith("Permission denied for") and says_busy(refusal.reason):
                raise
            raise Unauthorized(f"{options.host} refused the login") from None
        except ValueError as problem:
            raise Failed(f"cannot log in to {options.host}: {problem}") from None
        except asyncssh.KeyExchangeFailed:
            break
        except asyncssh.HostKeyNotVerifiable:
            shown = {name.decode() for key in verifier.offered for name in key.sig_algorithms}
            if not trusted or shown.isdisjoint(algorithms):
                break
            algorithms = [name for name in algorithms if name not in shown]
    raise _distrust(verifier.offered, options)


def _distrust(offered: list[asyncssh.SSHKey], options: TransferOptions) -> Failed:
    if not offered:
        return Failed(f"{options.host} offers no SSH algorithm that is still held to be safe")
    problem = "is not the one in host_key" if options.host_key else "is not in ~/.ssh/known_hosts"
    return Failed(
        f"the host key of {options.host} {problem}; if the server's owner confirms it, "
        f'set host_key = "{offered[0].get_fingerprint()}"'
    )


def _private_key(text: str) -> asyncssh.SSHKey:
    try:
        return asyncssh.import_private_key(text)
    except ValueError:
        raise Failed(
            "private_key must be the text of an OpenSSH or PEM private key with no passphrase"
        ) from None


def _known_fingerprints(host: str, port: int) -> set[str]:
    try:
        known = asyncssh.read_known_hosts(str(Path.home() / ".ssh" / "known_hosts"))
    except (OSError, ValueError, RuntimeError):
        return set()
    keys, _, revoked, *_ = known.match(host, "", None if port == _PORT else port)
    return {key.get_fingerprint() for key in keys if key not in revoked}
