"""Reads an ONNX file's metadata without ONNX Runtime, which aborts on an Orin with cores offline.

Only the top level of the protobuf message is walked, so the weights are neither parsed nor copied.
"""

from collections.abc import Iterator

# Field numbers from onnx.proto, and protobuf's wire types.
_METADATA_FIELD = 14
_KEY_FIELD = 1
_VALUE_FIELD = 2
_VARINT = 0
_LENGTH_DELIMITED = 2
_MAX_VARINT_BYTES = 10


def read_metadata(content: bytes) -> dict[str, str]:
    """Raises ValueError if `content` is not a whole ONNX model."""
    metadata = {}
    for number, payload in _iter_fields(memoryview(content)):
        if number == _METADATA_FIELD:
            entry = {number: str(text, "utf-8") for number, text in _iter_fields(payload)}
            metadata[entry.get(_KEY_FIELD, "")] = entry.get(_VALUE_FIELD, "")
    return metadata


def _iter_fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Yield the length-delimited fields."""
    offset = 0
    while offset < len(message):
        tag, offset = _read_varint(message, offset)
        number, wire_type = divmod(tag, 8)
        if number == 0 or wire_type not in (_VARINT, _LENGTH_DELIMITED):
            raise ValueError(f"invalid field tag before byte {offset}")
        value, offset = _read_varint(message, offset)
        if wire_type == _LENGTH_DELIMITED:
            if offset + value > len(message):
                raise ValueError("the file is truncated")
            yield number, message[offset : offset + value]
            offset += value


def _read_varint(message: memoryview, offset: int) -> tuple[int, int]:
    """Return the value and the offset after it."""
    value = 0
    for index, byte in enumerate(message[offset : offset + _MAX_VARINT_BYTES]):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, offset + index + 1
    raise ValueError(f"invalid integer at byte {offset}")
