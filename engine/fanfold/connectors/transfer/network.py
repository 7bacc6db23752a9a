"""What the network's errors mean for a transfer. Their own messages may hold an address."""

import os
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from fanfold.connectors.transfer.options import Requirements
from fanfold.outcomes import Failed, TryAgain


def cut_off(terms: Requirements) -> TryAgain:
    return TryAgain(f"the transfer from {terms.host} was cut off")


@contextmanager
def connecting(terms: Requirements, hint: str = "") -> Iterator[None]:
    try:
        yield
    except ssl.SSLCertVerificationError:
        raise Failed(f"the certificate of {terms.host} is not trusted") from None
    except ssl.SSLError:
        raise Failed(f"the TLS handshake with {terms.host} failed{hint}") from None
    except socket.gaierror:
        raise TryAgain(f"the name of {terms.host} was not found") from None
    except TimeoutError:
        raise TryAgain(f"no answer from {terms.host} within {terms.timeout:g}s{hint}") from None
    except OSError as error:
        cause = os.strerror(error.errno).lower() if error.errno else "the connection failed"
        raise TryAgain(f"cannot connect to {terms.host}: {cause}") from None


@contextmanager
def connected(terms: Requirements) -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise TryAgain(f"{terms.host} sent nothing for {terms.timeout:g}s") from None
    except OSError:
        raise cut_off(terms) from None
