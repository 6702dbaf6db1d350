"""`${NAME}` and `${file:PATH}` in a configuration's values."""

import os
import re
from pathlib import Path
from urllib.parse import quote

_PLACEHOLDER = re.compile(r"(\$\$\{)|\$\{(?:file:([^}]+)|([A-Za-z_]\w*))\}")


def fill_in(text: str, folder: Path) -> str:
    """`$${` gives a plain `${`. Raises ValueError."""

    def value_of(match: re.Match[str]) -> str:
        escaped, file, variable = match.groups()
        if escaped:
            return match[0][1:]
        value = _read(folder / Path(file).expanduser()) if file else os.environ.get(variable)
        if not value:
            what = f"the file {file} is empty" if file else f"the variable {variable} is not set"
            raise ValueError(f"{what}. Put the secret there before starting.")
        in_login = "://" in text[: match.start()] and "@" in text[match.end() :]
        return quote(value, safe="") if in_login else value

    return _PLACEHOLDER.sub(value_of, text)


def files_in(text: str) -> list[str]:
    return [file for _, file, _ in _PLACEHOLDER.findall(text) if file]


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
