"""CSV files that are safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

FORMULA_PREFIXES = ("=", "+", "-", "@")
DECIMAL_COUNT = 4


def get_column_names(record_type: Any) -> dict[str, str]:
    """Return the stored column name of each field of a dataclass, by field name.

    `field(metadata={"column": NAME})` sets the column name, and None omits the field. The default is the field name.
    """
    columns = {field.name: field.metadata.get("column", field.name) for field in fields(record_type)}
    return {field_name: column for field_name, column in columns.items() if column is not None}


def write_records(record_type: Any, records: Iterable[Any], path: Path) -> None:
    """Write a header and one row per instance of the dataclass `record_type`, as UTF-8 with a byte order mark."""
    columns = get_column_names(record_type)
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns.values())
        writer.writerows([_format_cell(getattr(record, field_name)) for field_name in columns] for record in records)


def _format_cell(value: object) -> object:
    # A spreadsheet would evaluate text that starts like a formula.
    if isinstance(value, str) and value.lstrip().startswith(FORMULA_PREFIXES):
        return f"'{value}"
    return round(value, DECIMAL_COUNT) if isinstance(value, float) else value
