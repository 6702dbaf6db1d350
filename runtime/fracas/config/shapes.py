"""Parts of a picture as people write them, in shares of its width and height."""

from typing import Annotated

from pydantic import PlainValidator

from fracas.video.view import Box, Outline

MAX_CORNERS = 256
_SMALLEST_REGION = 0.05
_BOX = "[left, top, right, bottom], such as [0.25, 0, 0.75, 0.5]"


def _shares(values: object, count: int, form: str) -> list[float]:
    try:
        numbers = [float(value) for value in values] if isinstance(values, list) else []
    except (TypeError, ValueError):
        numbers = []
    if len(numbers) != count:
        raise ValueError(f"write {form}.")
    if not all(0 <= number <= 1 for number in numbers):
        raise ValueError("use shares of the picture, from 0 to 1, not pixels or per cent.")
    return numbers


def _box(values: object, form: str = _BOX) -> Box:
    left, top, right, bottom = _shares(values, 4, form)
    if right <= left or bottom <= top:
        raise ValueError(f"right must exceed left, and bottom top. Write {_BOX}.")
    return left, top, right, bottom


def _region(values: object) -> Box:
    left, top, right, bottom = box = _box(values)
    if round(min(right - left, bottom - top), 6) < _SMALLEST_REGION:
        raise ValueError(f"make it at least {_SMALLEST_REGION} wide and high.")
    return box


def _outline(values: object) -> Outline:
    form = f"a list of masks, each {_BOX}, or 3 to {MAX_CORNERS} corners [[x, y], ...]"
    if isinstance(values, list) and 3 <= len(values) <= MAX_CORNERS and isinstance(values[0], list):
        return tuple((x, y) for x, y in (_shares(corner, 2, form) for corner in values))
    left, top, right, bottom = _box(values, form)
    return (left, top), (right, top), (right, bottom), (left, bottom)


def parse_rotation(value: object) -> int:
    if str(value) not in ("0", "90", "180", "270"):
        raise ValueError("write 0, 90, 180 or 270: the degrees clockwise that set it upright.")
    return int(str(value))


def to_quarter_turns(clockwise_degrees: int) -> int:
    """The same rotation as anticlockwise quarter turns, which pictures use."""
    return -clockwise_degrees // 90 % 4


Rotation = Annotated[int, PlainValidator(parse_rotation)]
Region = Annotated[Box, PlainValidator(_region)]
Mask = Annotated[Outline, PlainValidator(_outline)]
