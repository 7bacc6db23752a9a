"""Ids are derived, so that work asked for twice is the same work."""

from hashlib import blake2b


def derive_id(*parts: str) -> str:
    return _digest(parts, 12)


def child_id(fan_out_id: str, key: str, generation: int = 0) -> str:
    # Siblings share a prefix, which keeps a fan-out's writes on few index pages.
    return fan_out_id[:8] + _digest((fan_out_id, str(generation), key), 12)


def _digest(parts: tuple[str, ...], size: int) -> str:
    framed = "".join(f"{len(part)}:{part}" for part in parts)
    return blake2b(framed.encode(errors="surrogatepass"), digest_size=size).hexdigest()
