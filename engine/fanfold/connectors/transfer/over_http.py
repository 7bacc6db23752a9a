"""A file from an HTTP server."""

import zlib
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial

import aiohttp

from fanfold.connectors.http.exchange import Request, moment_of
from fanfold.connectors.http.fetching import Exchange, whole_reply
from fanfold.connectors.http.wire import Response
from fanfold.connectors.transfer.network import connected, cut_off
from fanfold.connectors.transfer.options import TransferOptions
from fanfold.connectors.transfer.partial_file import PartialFile, Stat
from fanfold.outcomes import Failed, TryAgain
from fanfold_contracts.engine.limits import MIB

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


async def receive(
    request: Request, partial_file: PartialFile, options: TransferOptions, exchange: Exchange
) -> None:
    sink = partial(_read, partial_file, options)
    await whole_reply(exchange, replace(request, sink=sink), options.max_bytes)


async def _read(partial_file: PartialFile, options: TransferOptions, response: Response) -> None:
    packed = _is_packed(response)
    _check_whole(response, packed)
    if options.check_headers:
        options.check_headers(response.headers)
    modified = moment_of(response.headers.get("Last-Modified", ""))
    partial_file.expect(Stat(None if packed else response.content_length, modified))
    chunks = response.content.iter_any()
    try:
        with connected(options):
            async for chunk in _unpacked(chunks) if packed else chunks:
                await partial_file.write(chunk)
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, EOFError):
        raise cut_off(options) from None
    except zlib.error:
        raise TryAgain("the reply's compression is damaged") from None


def _is_packed(response: Response) -> bool:
    encoding = response.headers.get("Content-Encoding", "").lower()
    if encoding in ("br", "zstd", "compress"):
        raise Failed(f"the reply is compressed with {encoding}, and only gzip can be read")
    return encoding in ("gzip", "x-gzip", "deflate")


def _check_whole(response: Response, packed: bool) -> None:
    if response.status == 202:
        raise TryAgain("HTTP 202: the file is not ready")
    if response.status == 206:
        raise Failed("HTTP 206: the reply is only a part of the file")
    chunked = response.headers.get("Transfer-Encoding", "").lower() == "chunked"
    if not (packed or chunked or response.content_length is not None or response.status == 204):
        raise Failed(
            "the reply has no Content-Length and is neither chunked nor compressed, "
            "so a cut transfer could not be told from a whole one"
        )


async def _unpacked(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
    async for chunk in chunks:
        while chunk:
            if inflater.eof:
                # A gzip stream may be several, end to end.
                inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
            yield inflater.decompress(chunk, MIB)
            chunk = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
    if not inflater.eof:
        raise EOFError
