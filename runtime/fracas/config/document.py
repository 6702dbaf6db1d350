"""YAML as plain text values with their line numbers.

Nothing is guessed from how a value looks, so `no`, `01` and `22:00` stay as they were typed.
No message repeats a value, since any of them may be a password.
"""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

MAX_VALUES = 20_000
MAX_DEPTH = 16

Location = tuple[str | int, ...]

_INVISIBLE = re.compile(r"[\0\u200b\ud800-\udfff]")
_CURLY_QUOTED = re.compile("[\u2018\u201c\u201e].*[\u2019\u201c\u201d]")
# Text pasted from a web page has no-break spaces. A tab in the indentation stays an error.
_SEPARATORS = re.compile(
    r"^[ \xa0]*(-[ \t\xa0]+)?(\w+:[ \t\xa0]+)?|(?<![ \t\xa0])[ \t\xa0]+(?=\r?$|#)", re.M
)
_QUOTE_IT = "If this is a value with unusual characters, put it in 'single quotes'."


class LineError(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


@dataclass
class Document:
    content: Any = None
    lines: dict[Location, int] = field(default_factory=dict)

    def line_of(self, location: Location) -> int:
        """The line of the value, or of the nearest thing around it that was written."""
        return self.lines.get(location) or (self.line_of(location[:-1]) if location else 1)


def compose(text: str) -> Any:
    """Tabs and pasted spaces after a colon count as plain ones. Every place stays where it was."""
    text = _SEPARATORS.sub(lambda found: re.sub("[\t\xa0]", " ", found[0]), text)
    return YAML(typ="safe", pure=True).compose(text)


def read_document(content: bytes) -> Document:
    try:
        root = compose(content.decode(json.detect_encoding(content)))
    except MarkedYAMLError as error:
        if "'\\t'" in str(error.problem):
            problem = "YAML does not allow tabs. Use spaces."
        else:
            problem = f"this is not valid YAML. Check the indentation and colons. {_QUOTE_IT}"
        unclosed = re.search("quoted scalar|simple key|flow", error.context or "")
        mark = error.context_mark if unclosed else error.problem_mark
        raise LineError(mark.line + 1 if mark else 1, problem) from None
    except (YAMLError, UnicodeError):
        raise LineError(1, "the file is not plain text in UTF-8. Save it again as UTF-8.") from None
    except RecursionError:
        raise LineError(1, f"settings are nested more than {MAX_DEPTH} deep.") from None
    document = Document()
    document.content = _plain(root, (), document) if root else {}
    return document


def _plain(node: Node, location: Location, document: Document) -> Any:
    line = document.lines.setdefault(location, node.start_mark.line + 1)
    # Aliases can make a short file unfold without end.
    if len(location) > MAX_DEPTH or len(document.lines) > MAX_VALUES:
        raise LineError(line, f"more than {MAX_VALUES} values, or nested over {MAX_DEPTH} deep.")
    if not str(node.tag).startswith("tag:yaml.org"):
        raise LineError(line, f"a value starts with `!`. {_QUOTE_IT}")
    if isinstance(node, SequenceNode):
        return [_plain(item, (*location, i), document) for i, item in enumerate(node.value)]
    if isinstance(node, MappingNode):
        return _mapping(node, location, document)
    if not node.value:
        raise LineError(line, f"the value is empty. Fill it in or remove the line. {_QUOTE_IT}")
    if _INVISIBLE.search(node.value):
        raise LineError(line, "the value holds an invisible character. Type it again by hand.")
    if isinstance(node, ScalarNode) and not node.style and _CURLY_QUOTED.fullmatch(node.value):
        raise LineError(line, "the value is in curly quotes. Type 'straight' ones instead.")
    return node.value


def _mapping(node: MappingNode, location: Location, document: Document) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key.value, str):
            raise LineError(line, f"a setting's name is expected here. {_QUOTE_IT}")
        if key.value in mapping:
            first = document.lines[(*location, key.value)]
            raise LineError(line, f"this is already set on line {first}. Is a `-` missing?")
        document.lines[(*location, key.value)] = line
        mapping[key.value] = _plain(value, (*location, key.value), document)
    return mapping
