from tests.engine import dunning
from tests.harness.file_servers import ftp_server
from tests.harness.mail_server import MailServer


async def test_a_workflow_of_one_s_own_uses_every_activity(deployment, outside, call, tmp_path):
    (tmp_path / "debtors.csv").write_text("email;amount\nada@example.com;1.50\ncut@example.com;2\n")

    async def cut_one(connection, mail):
        if mail.recipients == ["cut@example.com"]:
            connection.transport.abort()

    async with MailServer().serving() as server:
        server.on_message, deployment.environment["SMTP_URL"] = cut_one, server.url
        await deployment.serve("tests.engine.dunning")
        with ftp_server(tmp_path) as ftp:
            places = {
                "url": f"{ftp.url_with_login}/debtors.csv",
                "target": str(tmp_path / "copy.csv"),
                "cms": f"{outside.url}/greeting",
            }
            listed, queried = await call(dunning.remind_all, places)

    assert (listed.completed, listed.unknown, queried.completed) == (1, 1, 1)
    assert sorted((it.recipients[0], it.message.get_content()) for it in server.offered) == [
        ("ada@example.com", "Hello, you owe 1.50.\n"),
        ("cut@example.com", "Hello, you owe 2.\n"),
        ("queried@example.com", "Hello, you owe 7.50.\n"),
    ]
