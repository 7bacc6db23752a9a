"""A log record as one line of JSON, with the ids of the instance that it came from."""

import json
import logging
from datetime import UTC, datetime

from fanfold.monitoring.context_vars import current_instance


class JsonLines(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC)
        line: dict[str, str | None] = {
            "time": time.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": self._service,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if instance := current_instance.get():
            line["workflow"] = instance.workflow
            line["run_id"] = instance.root_id
            line["instance_id"] = instance.fence.id
            line["correlation_id"] = instance.fan_out_id
        # No other extra is copied, since a library may put anything there.
        if given := getattr(record, "correlation_id", None):
            line["correlation_id"] = str(given)
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps({name: value for name, value in line.items() if value is not None})
