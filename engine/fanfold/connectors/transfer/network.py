"""What the network's errors mean for a transfer. Their own messages may hold an address."""

import os
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from fanfold.connectors.transfer.options import TransferOptions
from fanfold.outcomes import Failed, TryAgain


def cut_off(options: TransferOptions) -> TryAgain:
    return TryAgain(f"the transfer from {options.host} was cut off")


@contextmanager
def connecting(options: TransferOptions, hint: str = "") -> Iterator[None]:
    try:
        yield
    except ssl.SSLCertVerificationError:
        raise Failed(f"the certificate of {options.host} is not trusted") from None
    except ssl.SSLError:
        raise Failed(f"the TLS handshake with {options.host} failed{hint}") from None
    except socket.gaierror:
        raise TryAgain(f"the name of {options.host} was not found") from None
    except TimeoutError:
        raise TryAgain(f"no answer from {options.host} within {options.timeout:g}s{hint}") from None
    except OSError as error:
        cause = os.strerror(error.errno).lower() if error.errno else "the connection failed"
        raise TryAgain(f"cannot connect to {options.host}: {cause}") from None


@contextmanager
def connected(options: TransferOptions) -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise TryAgain(f"{options.host} sent nothing for {options.timeout:g}s") from None
    except OSError:
        raise cut_off(options) from None
