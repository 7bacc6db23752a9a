"""Dead letters under a broker's policy that limits how often a message may be delivered."""

import pytest

from fanfold.broker import dead_letters, topology
from fanfold_contracts.engine.errors import Unavailable
from tests.faults.test_bad_input import WithoutId
from tests.harness.stage import staged
from tests.harness.waiting import until

pytestmark = pytest.mark.xdist_group("own servers")

LETTERS = 60


@pytest.fixture
async def limited(own_servers, tmp_path):
    async with staged(own_servers, tmp_path) as stage:
        deployment, ctl = stage.deployment, own_servers.rabbitmq.ctl
        name = deployment.namespace
        await ctl("set_policy", name, f"^{name}", '{"delivery-limit": 3}', "--apply-to", "queues")
        async with deployment.channel() as channel:
            await topology.declare(channel, name, "send")
            raw = await channel.get_underlay_channel()
            headers = {dead_letters.QUEUE: deployment.queue("send"), dead_letters.REASON: "Odd."}
            for number in range(LETTERS):
                await raw.basic_publish(
                    b"%d" % number,
                    routing_key=deployment.queue("dead-letters"),
                    properties=WithoutId(headers=headers),
                )
        yield stage


async def test_listing_replaying_and_discarding_destroy_no_other_letter(limited, monkeypatch):
    deployment, settings = limited.deployment, limited.deployment.settings
    letters = await dead_letters.read(settings)
    assert [letter.excerpt for letter in letters] == [str(number) for number in range(LETTERS)]

    for _ in range(4):
        await dead_letters.read(settings)
    assert len(await dead_letters.read(settings)) == LETTERS
    for replay in (True, False, True, False, True):
        chosen = letters.pop(52)
        assert await dead_letters.remove(settings, {chosen.id}, replay=replay) == ([chosen], [])
    with monkeypatch.context() as patch:
        patch.setattr(dead_letters, "MAX_AT_ONCE", 10)
        assert await dead_letters.read(settings) == letters[:10]

    # Under an alarm no copy could be published, so no letter may be taken.
    with monkeypatch.context() as patch:
        patch.setattr(dead_letters, "ANSWER_SECONDS", 0.2)
        async with limited.memory_alarm():
            for _ in range(5):
                with pytest.raises(Unavailable, match="alarm"):
                    await dead_letters.read(settings)

    assert await dead_letters.read(settings) == letters

    async def depths():
        found = [await deployment.depth(name) for name in ("dead-letters", "send")]
        return found == [LETTERS - 5, 3]

    await until(depths)
