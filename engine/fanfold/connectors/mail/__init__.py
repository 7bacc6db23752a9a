"""E-mail: handing a message to a mail server."""
