"""Getting the file that a job names."""

import asyncio
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

from fanfold.connectors.transfer.options import TransferOptions
from fanfold.connectors.transfer.protocols import SCHEMES, transfer
from fanfold_jobs.calls.endpoint import Endpoint
from fanfold_jobs.calls.errors import prefixed_errors
from fanfold_jobs.sources.files.whole_list import WholeListCheck
from fanfold_jobs.templates.program import Variables

__all__ = ["SCHEMES", "Download"]


class Download:
    def __init__(
        self,
        endpoint: Endpoint,
        *,
        host_key: str | None,
        private_key: Callable[[], str] | None,
        max_age: timedelta | None,
    ) -> None:
        self._endpoint, self._max_age = endpoint, max_age
        self._host_key, self._private_key = host_key, private_key

    async def to(self, variables: Variables, target: Path) -> None:
        """One try. Raises TryAgain or Failed, and then leaves the target as it was."""
        endpoint = self._endpoint
        if body := endpoint.body:
            request = endpoint.request(variables, body.render(variables), body.content_type)
        else:
            request = endpoint.request(variables, None, None)
        whole_list = WholeListCheck()
        options = TransferOptions(
            host=endpoint.shown,
            timeout=endpoint.timeout,
            max_age=self._max_age,
            host_key=self._host_key,
            private_key=self._private_key() if self._private_key else None,
            check_headers=whole_list.check_headers,
        )
        async with endpoint.slot:
            with prefixed_errors(endpoint.key):
                await transfer(request, target, options, endpoint.exchange)
                await asyncio.to_thread(whole_list.check_length, target)
