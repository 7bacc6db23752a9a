"""One instance a customer: gather the content, and hand the document to the delivery system."""

from msgspec import Raw

from fanfold import Context, Skipped
from fanfold_contracts.jobs.signatures import SEND_DOCUMENT, Order
from fanfold_jobs import Catalog, Draft, Variables, job_service

app = job_service("send", prefetch=40)


@app.implements(SEND_DOCUMENT)
async def send_document(ctx: Context, customer: Raw, order: Order) -> str | None:
    """Return the id that the delivery system gave the document."""
    plan = await ctx.resource(Catalog).plan(order.run)
    variables = Variables(order.run, order=order.data, customer=customer)
    if reason := plan.skip_reason(variables):
        raise Skipped(reason)

    delivery = plan.delivery
    with Draft(ctx) as draft:
        # Once there is a document, only the lookups that `delivery.send` reads still matter.
        for lookup in plan.lookups_for_sending if draft.has("document") else plan.lookups:
            reply = await ctx.step(
                lookup.step,
                lookup.fetch,
                variables,
                retry=lookup.retry,
                timeout=None,  # each call has the job's own
                slot=lookup.slot,
                rate=lookup.rate,
                pause_on=plan.job.pause_on,
            )
            variables.add(lookup.name, reply)
        document = ctx.remember("document", delivery.compose, variables, ctx.id)
        for lookup in plan.lookups:
            if lookup not in plan.lookups_for_sending:
                draft.discard(lookup.step)

    return await ctx.step(
        "deliver",
        delivery.send,
        document,
        variables,
        once=True,
        remembered=delivery.remembered,
        retry=delivery.retry,
        timeout=None,
        slot=delivery.slot,
        rate=delivery.rate,
        pause_on=plan.job.pause_on,
    )
