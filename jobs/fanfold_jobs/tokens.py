"""Named tokens for the HTTP API and the dashboard."""

import re
from hashlib import sha256
from secrets import token_urlsafe

from fanfold import Client
from fanfold.extension import transaction_runner
from fanfold_contracts.engine.errors import NotFound, UsageError
from fanfold_contracts.engine.reasons import storable
from fanfold_contracts.jobs.access import Role, Token
from fanfold_store.jobs import tokens

# The prefix lets a scanner recognise a secret, and keeps a secret from starting with a dash.
PREFIX = "fft_"
SECRET_BYTES = 32
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@+-]{0,99}")


class Tokens:
    """Creates and revokes tokens, and finds the one that a request presents."""

    def __init__(self, client: Client) -> None:
        self._run = transaction_runner(client)

    async def create(self, name: str, role: Role | str) -> str:
        """Return the secret. Only its digest is stored, so it cannot be shown again."""
        return await self._put(name, role, replace=False)

    async def replace(self, name: str, role: Role | str) -> str:
        """Like `create`, but a live token of this name stops working."""
        return await self._put(name, role, replace=True)

    async def revoke(self, name: str) -> None:
        if not await self._run(tokens.revoke, storable(name)):
            raise NotFound(f"There is no token {name!r}.")

    async def listed(self) -> list[Token]:
        """By name, the revoked ones too."""
        return await self._run(tokens.every)

    async def identify(self, secret: str) -> Token | None:
        """The live token that has this secret."""
        if not secret.startswith(PREFIX):
            return None
        return await self._run(tokens.live, _digest(secret))

    async def _put(self, name: str, role: Role | str, *, replace: bool) -> str:
        if not _NAME.fullmatch(name):
            raise UsageError(
                "A token's name is 1 to 100 letters, digits and _ . @ + -,"
                " and starts with a letter or digit."
            )
        if role not in list(Role):
            raise UsageError(f"There is no role {role!r}; the roles are {', '.join(Role)}.")
        secret = PREFIX + token_urlsafe(SECRET_BYTES)
        if not await self._run(tokens.put, name, Role(role), _digest(secret), replace):
            raise UsageError(f"There is a token {name!r} already; revoke it first.")
        return secret


def _digest(secret: str) -> bytes:
    # 256 random bits cannot be guessed, so a slow or salted hash would add nothing.
    return sha256(secret.encode(errors="backslashreplace")).digest()
