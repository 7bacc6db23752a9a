"""The rows of a JSON Lines file."""

from collections.abc import Iterator

from fanfold.base import lenient_json
from fanfold.connectors.files.key import RowKey
from fanfold.connectors.files.options import EMPTY_ROWS
from fanfold.connectors.rows import refused, row_of
from fanfold.outcomes import Failed
from fanfold_contracts.engine.pages import Row


def json_rows(lines: Iterator[str], key: RowKey) -> Iterator[Row]:
    last_filled = 0
    for row, line in enumerate(lines, 1):
        if not (line := line.strip()):
            if row - last_filled > EMPTY_ROWS:
                raise Failed(f"over {EMPTY_ROWS:,} empty rows follow row {last_filled}")
            continue
        if not last_filled and (line == "{" or not line.startswith("{")):
            raise Failed(
                f"row {row} is no JSON object, and JSON Lines has a whole one on each line;"
                ' for a table, set format = "csv"'
            )
        last_filled = row
        try:
            item = lenient_json.loads(line.encode())
        except ValueError:
            yield refused(line, f"row {row} is not valid JSON")
        else:
            yield row_of(item, key, row)
