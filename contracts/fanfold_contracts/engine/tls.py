"""Why a TLS connection to one of the two servers failed, in an operator's words."""

import ssl

NOT_TRUSTED = "its certificate is not trusted"
UNREADABLE = "a certificate or key file that the URL names cannot be read"
LASTING = (NOT_TRUSTED, UNREADABLE)
"""Waiting does not help against these."""


def trouble(failure: BaseException) -> str | None:
    for cause in (failure, failure.__cause__):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"{NOT_TRUSTED} ({cause.verify_message.rstrip('.')})"
        if isinstance(cause, FileNotFoundError | IsADirectoryError):
            return f"{UNREADABLE} ({cause.strerror})"
        if isinstance(cause, ssl.SSLError):
            if cause.library == "X509" or "PEM lib" in str(cause):
                return f"{UNREADABLE} (it is not in PEM format)"
            return f"TLS failed ({str(cause.reason or cause).replace('_', ' ').lower()})"
    return None
