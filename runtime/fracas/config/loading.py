"""From a configuration file to settings, or to a list of what is wrong by line."""

from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from fracas.config.document import Document, LineError, Location, read_document
from fracas.config.secrets import files_in, fill_in
from fracas.config.settings import Settings
from fracas.errors import ConfigError
from fracas.files import data_folder

MAX_BYTES = 256 * 1024

Kind = TypeVar("Kind", bound=BaseModel)

_PATH_SETTINGS = ("model", "verifier", "certificate", "key", "ca")
_ADVICE = {
    "missing": "this setting is missing. Add it.",
    "list_type": "a list is expected. Start each entry with `- `.",
    "tuple_type": "a list is expected. Start each entry with `- `.",
    "model_type": "settings are expected here, each written as `name: value`.",
    "string_type": "text is expected. Put it in 'single quotes'.",
    "float_parsing": "a number is expected, written like 0.75.",
}


def load_settings(path: Path) -> Settings:
    return parse_settings(read_content(path), path, Settings)


def read_content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def parse_settings(content: bytes, path: Path, kind: type[Kind]) -> Kind:
    document = _document(content, path)
    try:
        filled = _with_secrets(document.content, (), document, path.parent)
        return kind.model_validate(filled, context={"folder": path.parent})
    except LineError as error:
        faults = [(error.line, str(error))]
    except ValidationError as error:
        faults = sorted(
            (document.line_of(fault["loc"]), describe_fault(fault, kind))
            for fault in error.errors()
        )
    raise ConfigError(
        "\n".join(f"{path}, line {line}: {what}" for line, what in faults),
        " ".join(dict.fromkeys(what for _, what in faults)),
    )


def data_folder_of(path: Path | None, content: bytes | None = None) -> Path:
    """It needs nothing else in the file to be right, nor any secret to be at hand."""
    if path is None:
        return data_folder()
    document = _document(content or read_content(path), path)
    if not (isinstance(document.content, dict) and (data := document.content.get("data"))):
        return data_folder()
    try:
        return path.parent / Path(fill_in(str(data), path.parent)).expanduser()
    except ValueError as error:
        raise ConfigError(f"{path}, line {document.line_of(('data',))}: {error}") from None


def files_named_in(path: Path) -> set[Path]:
    """Models, certificates and secrets that the configuration needs."""

    def names(value: Any, key: object) -> Iterator[str]:
        if isinstance(value, str):
            yield from [*files_in(value), *[value] * (key in _PATH_SETTINGS)]
            return
        for inner, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from names(item, inner)

    written = ["secrets.env", *names(_document(read_content(path), path).content, "")]
    return set(filter(Path.is_file, (path.parent / Path(name).expanduser() for name in written)))


def _document(content: bytes, path: Path) -> Document:
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{path} is over {MAX_BYTES // 1024} KiB. Is it the right file?")
    try:
        return read_document(content)
    except LineError as error:
        raise ConfigError(f"{path}, line {error.line}: {error}") from None


def _with_secrets(value: Any, location: Location, document: Document, folder: Path) -> Any:
    if isinstance(value, dict):
        return {k: _with_secrets(v, (*location, k), document, folder) for k, v in value.items()}
    if isinstance(value, list):
        return [_with_secrets(v, (*location, i), document, folder) for i, v in enumerate(value)]
    try:
        return fill_in(value, folder)
    except ValueError as error:
        raise LineError(document.line_of(location), str(error)) from None


def sections_of(kind: type[BaseModel]) -> dict[str, type[BaseModel]]:
    return {
        name: part
        for name, field in kind.model_fields.items()
        for part in (field.annotation, *get_args(field.annotation))
        if isinstance(part, type) and hasattr(part, "model_fields")
    }


def describe_fault(fault: ErrorDetails, kind: type[BaseModel]) -> str:
    names = [part for part in fault["loc"] if isinstance(part, str)]
    if fault["type"] == "extra_forbidden":
        known = list((sections_of(kind)[names[0]] if names[1:] else kind).model_fields)
        # `password:secret: x` makes a secret part of a name, so odd names are not repeated.
        unknown = f"`{names[-1]}`" if names[-1].isidentifier() else "this"
        likely = get_close_matches(names[-1].lower(), known, n=1)
        hint = f"Did you mean `{likely[0]}`?" if likely else f"Known here: {', '.join(known)}."
        return f"{unknown} is not a setting. {hint}"
    problem = _ADVICE.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
    return f"{'.'.join(names)}: {problem}" if names else problem
