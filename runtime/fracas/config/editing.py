"""Changing one entry of a configuration, and leaving every other character as it was.

A YAML library's round trip would move comments between entries and respell `null` or `True`. So
the library only says where things stand, and the result is read back to prove that it is right.
"""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ruamel.yaml.nodes import CollectionNode, MappingNode, Node

from fracas.config.document import MAX_DEPTH, LineError, compose, read_document
from fracas.errors import ConfigError, NotFoundError

_PLAIN = re.compile(r"\w([\w ./-]*\w)?")


def added(content: bytes, section: str, entries: Sequence[Mapping]) -> bytes:
    wanted, text = read_document(content).content, _Text(content)
    new = [{key: v for key, v in _as_text(entry).items() if v is not None} for entry in entries]
    wanted.setdefault(section, []).extend(new)
    text.add_entries(section, new)
    return text.proven(wanted)


def changed(content: bytes, section: str, name: str, changes: Mapping) -> bytes:
    """None removes a setting."""
    wanted, text = read_document(content).content, _Text(content)
    index = _index_of(name, wanted, section)
    entry = wanted[section][index]
    for key, value in _as_text(changes).items():
        if entry.pop(key, None) != value:
            text.put(text.entry(section, index), key, value)
        entry |= {} if value is None else {key: value}
    return text.proven(wanted)


def removed(content: bytes, section: str, name: str) -> bytes:
    wanted, text = read_document(content).content, _Text(content)
    index = _index_of(name, wanted, section)
    del wanted[section][index]
    text.remove_entry(section, index)
    return text.proven(wanted)


def _index_of(name: str, content: dict, section: str) -> int:
    names = [str(entry.get("name")).strip() for entry in content.get(section, [])]
    if name not in names:
        raise NotFoundError(f"The configuration has no {name!r} among its {section}.")
    return names.index(name)


def _as_text(value: Any, depth: int = 0) -> Any:
    """What a person typed never becomes a placeholder for a secret."""
    if depth > MAX_DEPTH:
        raise ConfigError(f"Nothing was saved. A value is nested more than {MAX_DEPTH} deep.")
    if isinstance(value, Mapping):
        return {key: _as_text(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_text(item, depth + 1) for item in value]
    if value is None:
        return None
    return value.replace("${", "$${") if isinstance(value, str) else json.dumps(value)


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return (
        value
        if _PLAIN.fullmatch(value)
        else json.dumps(value, ensure_ascii=not value.isprintable())
    )


def _end(node: Node) -> int:
    """A block's own end lies beyond the comments that follow it."""
    if isinstance(node, CollectionNode) and not node.flow_style:
        return _end(node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1])
    return node.end_mark.index


def _spans(collection: CollectionNode) -> list[tuple[int, int]]:
    mapping = isinstance(collection, MappingNode)
    pairs = collection.value if mapping else [(item, item) for item in collection.value]
    return [(first.start_mark.index, _end(last)) for first, last in pairs]


class _Text:
    def __init__(self, content: bytes) -> None:
        self._encoding = json.detect_encoding(content)
        self.text = content.decode(self._encoding)
        self._newline = "\r\n" if "\r\n" in self.text else "\n"

    def proven(self, wanted: dict) -> bytes:
        with suppress(LineError):
            if read_document(content := self.text.encode(self._encoding)).content == wanted:
                return content
        raise ConfigError("This cannot be written into the file's layout safely. Edit it by hand.")

    def entry(self, section: str, index: int) -> MappingNode:
        return self._section(section)[1].value[index]

    def add_entries(self, section: str, new: list[dict]) -> None:
        (root, entries), block = self._section(section), "\n".join(map(_block, new))
        if entries is not None and entries.value:
            self._append(entries, _inline(new)[1:-1] if entries.flow_style else block)
        elif root.flow_style:
            self.put(root, section, new)
        else:
            lines = "\n" + f"  {block}".replace("\n", "\n  ")
            if entries is None:
                self._append(root, f"{section}:{lines}")
            else:
                start = len(self.text[: entries.start_mark.index].rstrip(" "))
                self._splice(start, entries.end_mark.index, "")
                self._splice(at := self._line_end(start), at, lines)

    def remove_entry(self, section: str, index: int) -> None:
        root, entries = self._section(section)
        if len(entries.value) > 1:
            self._remove(entries, index)
        else:
            self.put(root, section, [])

    def put(self, mapping: MappingNode, key: str, value: Any) -> None:
        keys = [name.value for name, _ in mapping.value]
        if key not in keys:
            self._append(mapping, f"{key}: {_inline(value)}")
        elif value is None:
            self._remove(mapping, keys.index(key))
        else:
            name, old = mapping.value[keys.index(key)]
            comments = re.findall(r"^ *#.*", self.text[name.end_mark.index : _end(old)], re.M)
            kept = "".join(f"\n{comment.rstrip()}" for comment in comments)
            self._splice(name.end_mark.index, _end(old), f": {_inline(value)}{kept}")

    def _section(self, section: str) -> tuple[MappingNode, Any]:
        root = compose(self.text)
        return root, next((value for key, value in root.value if key.value == section), None)

    def _append(self, collection: CollectionNode, item: str) -> None:
        end = _spans(collection)[-1][1]
        if collection.flow_style:
            self._splice(end, end, f", {item}")
        else:
            # A list that stands flush with its key has its start marked after the dash.
            line = self.text[self._line_start(collection.start_mark.index) :]
            mapping = isinstance(collection, MappingNode)
            column = collection.start_mark.column if mapping else len(line) - len(line.lstrip(" "))
            lines = f"\n{item}".replace("\n", "\n" + " " * column)
            self._splice(at := self._line_end(end), at, lines)

    def _remove(self, collection: CollectionNode, index: int) -> None:
        spans = _spans(collection)
        start, end = spans[index]
        if index == 0 and (collection.flow_style or isinstance(collection, MappingNode)):
            self._splice(start, spans[1][0], "")
        elif collection.flow_style:
            self._splice(spans[index - 1][1], end, "")
        else:
            self._splice(self._line_start(start) - len(self._newline), self._line_end(end), "")

    def _line_start(self, at: int) -> int:
        return self.text.rfind("\n", 0, at) + 1

    def _line_end(self, at: int) -> int:
        return at + len(re.split("[\r\n]", self.text[at:], maxsplit=1)[0])

    def _splice(self, start: int, end: int, new: str) -> None:
        self.text = self.text[:start] + new.replace("\n", self._newline) + self.text[end:]


def _block(entry: dict) -> str:
    return "- " + "\n  ".join(f"{key}: {_inline(value)}" for key, value in entry.items())
