"""Reading the rows of a damaged SQLite file from its leaf pages.

SQL cannot reach any row below a damaged root or interior page, and SQLite's recovery extension is
not part of Python. The layout is that of https://www.sqlite.org/fileformat2.html.
"""

import mmap
import sqlite3
import struct
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from fracas.database import Database, connect
from fracas.evidence.record import Record

_PAGE_SIZE = 4096
"""SQLite's default, which Fracas never changes. The header that states it may be damaged."""
_TABLE_LEAF_PAGE = 13
_INTEGER_SIZES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {0: None, 8: 0, 9: 1}
_PYTHON_TYPES: dict[str, Any] = {"TEXT": str, "INTEGER": int, "REAL": (int, float)}


def is_intact(path: Path) -> bool:
    """Raises sqlite3.OperationalError if the file is locked or cannot be opened."""
    try:
        with closing(connect(path)) as database:
            return database.execute("PRAGMA quick_check(1)").fetchone() == ("ok",)
    except sqlite3.OperationalError:
        raise
    except sqlite3.DatabaseError:
        return False


def salvage_database(damaged_path: Path, template: Database, output_path: Path) -> None:
    """Create `output_path` with the schema of `template` and every row that can be read."""
    with suppress(sqlite3.Error), closing(connect(damaged_path)) as damaged:
        damaged.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with replace(template, path=output_path).opened() as database:
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
        column_types = {
            table: [column[2] for column in database.execute(f"PRAGMA table_info({table})")]
            for (table,) in database.execute(query).fetchall()
        }
        for rowid, row in sorted(_read_rows(damaged_path), key=lambda item: item[0]):
            # A leaf page does not name its table, but no two tables have the same column types.
            for table, types in column_types.items():
                if not _has_types(row, types):
                    continue
                if table == "records":
                    row[0] = rowid
                    if not _is_valid_record(row[-1]):
                        continue
                placeholders = ", ".join("?" * len(row))
                database.execute(f"REPLACE INTO {table} VALUES ({placeholders})", row)
        # A fleet must not take the missing records for deleted ones, so the identity changes.
        database.execute("DELETE FROM totals WHERE name != 'running_seconds'")


def _is_valid_record(document: Any) -> bool:
    try:
        Record.model_validate_json(document)
    except ValueError:
        return False
    return True


def _has_types(row: Sequence[Any], types: Sequence[str]) -> bool:
    return len(row) == len(types) and all(
        value is None or isinstance(value, _PYTHON_TYPES[name])
        for value, name in zip(row, types, strict=True)
    )


def _read_rows(path: Path) -> Iterator[tuple[int, list[Any]]]:
    if not path.stat().st_size:
        return
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        # The first page holds only the schema.
        for start in range(_PAGE_SIZE, len(content) - _PAGE_SIZE + 1, _PAGE_SIZE):
            page = content[start : start + _PAGE_SIZE]
            (cell_count,) = struct.unpack_from(">H", page, 3)
            if page[0] != _TABLE_LEAF_PAGE or 8 + 2 * cell_count > _PAGE_SIZE:
                continue
            for offset in struct.unpack_from(f">{cell_count}H", page, 8):
                with suppress(ValueError, IndexError, struct.error):
                    rowid, payload = _read_cell(content, page, offset)
                    yield rowid, _decode_row(payload)


def _read_cell(content: mmap.mmap, page: bytes, offset: int) -> tuple[int, bytes]:
    size, offset = _read_varint(page, offset)
    rowid, offset = _read_varint(page, offset)
    if size > len(content):
        raise ValueError("The cell is larger than the file.")
    max_local_size = _PAGE_SIZE - 35
    if size <= max_local_size:
        return rowid, page[offset : offset + size]
    min_local_size = (_PAGE_SIZE - 12) * 32 // 255 - 23
    local_size = min_local_size + (size - min_local_size) % (_PAGE_SIZE - 4)
    if local_size > max_local_size:
        local_size = min_local_size
    payload = bytearray(page[offset : offset + local_size])
    (next_page,) = struct.unpack_from(">I", page, offset + local_size)
    while len(payload) < size:
        if not next_page:
            raise ValueError("The overflow chain ends early.")
        start = (next_page - 1) * _PAGE_SIZE
        (next_page,) = struct.unpack_from(">I", content, start)
        payload += content[start + 4 : start + _PAGE_SIZE]
    return rowid, bytes(payload[:size])


def _decode_row(payload: bytes) -> list[Any]:
    header_size, header_offset = _read_varint(payload, 0)
    offset = header_size
    row: list[Any] = []
    while header_offset < header_size:
        serial_type, header_offset = _read_varint(payload, header_offset)
        size = 0
        if serial_type in _CONSTANTS:
            row.append(_CONSTANTS[serial_type])
        elif serial_type in _INTEGER_SIZES:
            size = _INTEGER_SIZES[serial_type]
            row.append(int.from_bytes(payload[offset : offset + size], "big", signed=True))
        elif serial_type == 7:
            size = 8
            row.append(struct.unpack_from(">d", payload, offset)[0])
        elif serial_type >= 13 and serial_type % 2:
            size = (serial_type - 13) // 2
            row.append(payload[offset : offset + size].decode())
        else:
            raise ValueError(f"No table has a column of serial type {serial_type}.")
        offset += size
    if offset != len(payload):
        raise ValueError("The row's header does not match its size.")
    return row


def _read_varint(data: bytes, offset: int) -> tuple[int, int]:
    """Return the value and the offset after it. No stored value needs the ninth byte."""
    value = 0
    for index in range(offset, offset + 8):
        value = (value << 7) | (data[index] & 0x7F)
        if data[index] < 0x80:
            return value, index + 1
    raise ValueError("The varint is too long.")
