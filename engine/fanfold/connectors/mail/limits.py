"""The limits of an e-mail, and of the connections that carry it."""

from datetime import timedelta

from fanfold_contracts.engine.limits import MIB

CONNECTIONS = 3
"""Few, as mail servers turn away a client that opens many."""
TIMEOUT = timedelta(minutes=2)
"""Long, as servers scan a message before they answer, and giving up leaves it unknown."""

RECIPIENTS = 100
"""As many as every server must take for one message."""
MAIL_BYTES = 32 * MIB
NAME_CHARACTERS = 150
HEADER_CHARACTERS = 2000
FILENAME_BYTES = 255
