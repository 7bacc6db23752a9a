"""A user's own service that uses each of the activities."""

import os
from email.message import EmailMessage

from fanfold import App, Context, Tally
from fanfold.activities import Database, HttpClient, Mailer, get_file, read_file

app = App("dunning")
app.provide(Database, lambda _: Database(os.environ["FANFOLD_DATABASE_URL"]))
app.provide(Mailer, lambda _: Mailer(os.environ["SMTP_URL"]))
app.provide(HttpClient, lambda _: HttpClient())


@app.workflow
async def remind(ctx: Context, debtor: dict[str, str], cms: str) -> str:
    content = await ctx.step("content", ctx.resource(HttpClient).get, cms)
    message = EmailMessage()
    message["From"], message["To"] = "shop@example.com", debtor["email"]
    message["Message-ID"] = f"<{ctx.id}@example.com>"
    message.set_content(f"{content['greeting']}, you owe {debtor['amount']}.")
    return await ctx.step("mail", ctx.resource(Mailer).send, message, once=True)


@app.workflow
async def remind_all(ctx: Context, places: dict[str, str]) -> list[Tally]:
    file = await ctx.step("download", get_file, places["url"], places["target"])
    listed = await ctx.collect("listed", lambda _: read_file(file.path, key="email"))
    sql, values = "SELECT :email AS email, '7.50' AS amount", {"email": "queried@example.com"}
    database = ctx.resource(Database)
    queried = await ctx.collect("queried", lambda _: database.pages(sql, values, key="email"))
    return [
        await ctx.fan_out(f"remind {name}", debtors, remind, shared=places["cms"])
        for name, debtors in (("listed", listed), ("queried", queried))
    ]
