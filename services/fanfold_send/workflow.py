"""One instance a customer: gather the content, and hand the document to the delivery system."""

from msgspec import Raw

from fanfold import Context, Skipped
from fanfold_contracts.jobs.signatures import DOCUMENT, SEND_DOCUMENT, Order
from fanfold_jobs import Catalog, Draft, RecordContent, Variables, WritableFileStore, job_service

app = job_service("send", prefetch=40)
app.provide(WritableFileStore, WritableFileStore.open)


@app.implements(SEND_DOCUMENT)
async def send_document(ctx: Context, customer: Raw, order: Order) -> str | None:
    """Return the id that the delivery system gave the document."""
    plan = await ctx.resource(Catalog).plan(order.run)
    variables = Variables(order.run, order=order.data, customer=customer)
    if reason := plan.skip_reason(variables):
        raise Skipped(reason)

    delivery, files = plan.delivery, ctx.resource(WritableFileStore)
    with RecordContent(ctx, plan, order.run, variables, files) as content:
        with Draft(ctx) as draft:
            # Once there is a document, only the lookups that `delivery.send` reads still matter.
            for lookup in plan.lookups_for_sending if draft.has(DOCUMENT) else plan.lookups:
                reply = await ctx.step(
                    lookup.step,
                    content.fetch,
                    lookup,
                    retry=lookup.retry,
                    timeout=None,  # each call has the job's own
                    slot=content.slot(lookup),
                    rate=lookup.rate,
                    pause_on=plan.job.pause_on,
                )
                await content.add(lookup, reply)
            document = await content.document()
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
