"""The `host_key` setting, in the forms that SSH's own tools print."""

import base64
import hashlib
import re

from fanfold.outcomes import Failed

_DIGIT = "[A-Za-z0-9+/]"
_BASE64 = f"(?:{_DIGIT}{{4}})+(?:{_DIGIT}{{2}}==|{_DIGIT}{{3}}=)?"
_FINGERPRINT = re.compile(f"SHA256:({_DIGIT}{{43}})(?!{_DIGIT})", re.I)
_PUBLIC_KEY = re.compile(rf"(?<!\S)(?:ssh|ecdsa)-\S+\s+(AAAA{_BASE64})(?!\S)")


def fingerprints_in(host_key: str) -> set[str]:
    """Of one key a line: a fingerprint, a public key, or a line of known_hosts."""
    fingerprints = set()
    for line in map(str.strip, host_key.splitlines()):
        if not line or line.startswith("#"):
            continue
        if (key := _PUBLIC_KEY.search(line)) and not line.startswith("@"):
            fingerprints.add(_fingerprint_of(key[1]))
        elif fingerprint := _FINGERPRINT.search(line):
            fingerprints.add(f"SHA256:{fingerprint[1]}")
        else:
            raise Failed(
                "host_key must be a fingerprint that begins with SHA256:, "
                "a public key or a line of known_hosts"
            )
    return fingerprints


def _fingerprint_of(key: str) -> str:
    digest = hashlib.sha256(base64.b64decode(key)).digest()
    return f"SHA256:{base64.b64encode(digest).decode().rstrip('=')}"
