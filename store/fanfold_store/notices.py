"""A notice is a root instance, created in the commit of the event that it tells of."""

from collections.abc import Sequence
from secrets import token_hex

from msgspec import json

from fanfold_contracts.oversight import Notice
from fanfold_contracts.signatures import NOTIFY
from fanfold_store import instances
from fanfold_store.transaction import Transaction


async def add(tx: Transaction, notices: Sequence[Notice]) -> None:
    for notice in notices:
        await instances.create_root(
            tx, token_hex(12), NOTIFY.service, NOTIFY.name, json.encode(notice)
        )
