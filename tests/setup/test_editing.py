"""Edits change what they name, and no other character."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fracas.config.document import read_document
from fracas.config.editing import added, changed, removed
from fracas.config.secrets import fill_in
from fracas.errors import ConfigError

FILE = """\
# The site.
cameras:   # Two so far.
  # By the gate.
  - name: no
    source: rtsp://a.test/1  # The substream.
    password: null
    schedule:
      # Nights.
      - 22:00-06:00

  # In the yard.
  - name: 01
    source: ${YARD}

# Who is told.
destinations: []  # Nobody yet.
# The end.
"""
LAYOUTS = [
    FILE.encode(),
    FILE.replace("\n  ", "\n").encode(),
    FILE.replace("\n", "\r\n").encode("utf-8-sig"),
    FILE.replace("\n", "\r\n").encode("utf-16"),
    json.dumps(read_document(FILE.encode()).content, indent=1).encode(),
]


def test_a_new_entry_stands_before_the_next_sections_comment():
    content = added(FILE.encode(), "cameras", [{"name": "door", "masks": [[0, 0, 0.5, 1]]}])
    content = added(content, "destinations", [{"name": "a: b", "snapshot": True}])
    expected = FILE.replace("${YARD}\n", "${YARD}\n  - name: door\n    masks: [[0, 0, 0.5, 1]]\n")
    lines = 'destinations:  # Nobody yet.\n  - name: "a: b"\n    snapshot: true\n'
    assert content.decode() == expected.replace("destinations: []  # Nobody yet.\n", lines)


TEXT = st.text(
    st.characters(exclude_categories=["C", "Zl", "Zp"]) | st.sampled_from("#:'\"${} "), min_size=1
)
STEP = st.tuples(
    st.sampled_from(["cameras", "destinations", "recorders"]),
    st.sampled_from(["add", "change", "remove"]),
    st.integers(0, 9),
    st.dictionaries(
        st.sampled_from(["schedule", "password", "new"]),
        st.none() | TEXT | st.lists(TEXT, max_size=2),
    ),
)


@given(st.sampled_from(LAYOUTS), st.lists(STEP, max_size=5))
def test_any_edits_keep_every_comment_between_entries_and_text_stays_text(content, steps):
    encoding = json.detect_encoding(content)
    comments = [line for line in content.decode(encoding).splitlines() if line.startswith("#")]
    for number, (section, verb, which, changes) in enumerate(steps):
        entries = read_document(content).content.get(section)
        name = entries[which % len(entries)]["name"] if entries and verb != "add" else None
        if name is None:
            content = added(content, section, [{"name": f"{n}{number}"} | changes for n in "nm"])
        elif verb == "remove":
            content = removed(content, section, name)
        else:
            content = changed(content, section, name, changes)
        named = {entry["name"]: entry for entry in read_document(content).content[section]}
        if name and verb == "remove":
            assert name not in named
        elif isinstance(typed := changes.get("password"), str):
            assert fill_in(named[name or f"n{number}"]["password"], None) == typed
    assert all(comment in content.decode(encoding) for comment in comments)


def test_an_edit_that_would_change_more_is_refused():
    shared = b"cameras:\n- {name: a, masks: &m [[0, 0, 1, 1]]}\n- {name: b, masks: *m}\n"
    with pytest.raises(ConfigError, match="Edit it by hand"):
        changed(shared, "cameras", "a", {"masks": None})
