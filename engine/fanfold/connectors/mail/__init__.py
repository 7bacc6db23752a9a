"""E-mail: composing a message from a record, and handing it to a mail server."""
