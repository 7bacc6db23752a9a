"""Replies that are merged on their way to the broker."""

import json

from fanfold_contracts.engine.messages import MAX_PACK
from fanfold_store.messaging import packs


def test_merged_replies_name_each_child_and_each_outbox_row_once():
    many = list(range(1, MAX_PACK + 2))
    replies = [reply for at in many for reply in packs.replies("queue", "large", [at])]
    replies += packs.replies("queue", "small", [7])

    merged = list(packs.merged(replies))

    said = [(it.correlation_id, json.loads(it.body)["positions"]) for it, _ in merged]
    assert said == [("large", many[:-1]), ("large", many[-1:]), ("small", [7])]
    assert [row for _, rows in merged for row in rows] == [reply.id for reply in replies]
