from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fracas.errors import DatasetError
from fracas_export.training.dataset import Clip, find_clips, hold_back, read_groups
from fracas_export.training.validation import Scored, choose_threshold


def found_in(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return {(clip.path.name, clip.label) for clip in find_clips([root], {})}


@pytest.mark.parametrize(
    "names",
    [
        ["train/Fight/a.avi", "train/NonFight/b.avi", "val/Fight/c.avi", "val/NonFight/d.avi"],
        ["FIGHT/a.avi", "non_fight/b.avi", "FIGHT/notes.txt", "FIGHT/._a.avi"],
        ["fight/monday/a.avi", "Non-Fight/b.avi"],
        ["one/Train/fight/a.avi", "two/train/nonfight/b.avi", "two/Test/fight/c.avi"],
        ["one/Fight/a.avi", "two/train/NonFight/b.avi"],
    ],
)
def test_layouts_give_the_same_training_clips(names, tmp_path):
    assert found_in(tmp_path, *names) == {("a.avi", "fight"), ("b.avi", "nonfight")}


def test_a_folder_without_classes_is_explained(tmp_path):
    with pytest.raises(DatasetError, match="one folder of videos for each class"):
        found_in(tmp_path, "a.mp4")


def test_groups_are_read_as_a_spreadsheet_saves_them(tmp_path):
    (table := tmp_path / "groups.csv").write_bytes(
        b"\xef\xbb\xbfpath,group\r\nFight/a.mp4,door\r\n"
    )
    assert read_groups(table) == {tmp_path / "Fight/a.mp4": "door"}
    table.write_text("path;group\nFight/a.mp4;door\n")
    with pytest.raises(DatasetError, match="comma-separated"):
        read_groups(table)


@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from("xy"), st.integers(0, 20))))
def test_validation_takes_whole_groups_and_leaves_most_of_each_class(rows):
    clips = [Clip(Path(str(i)), *map(str, row)) for i, row in enumerate(rows)]
    held = hold_back(clips)
    assert not {(c.set, c.group) for c in held} & {(c.set, c.group) for c in set(clips) - held}
    totals = Counter((clip.set, clip.label) for clip in clips)
    for kind, count in Counter((clip.set, clip.label) for clip in held).items():
        assert count <= 0.3 * totals[kind]


def test_the_threshold_lies_between_calm_that_goes_on_and_fights():
    calm = [Scored("street", False, score=0.1, sustained=0.6)] * 10
    fights = [Scored("street", True, score=0.9, sustained=0.99)] * 10
    assert choose_threshold(calm + fights) == pytest.approx(0.76, abs=0.01)


def test_a_false_alarm_weighs_more_than_a_miss():
    doubtful = [Scored("street", fight, 0.65, 0.65) for fight in (True, True, True, False, False)]
    sure = [Scored("street", True, 0.99, 0.99)] * 7 + [Scored("street", False, 0.1, 0.1)] * 8
    assert choose_threshold(doubtful + sure) > 0.65
