"""Parsing of move label tables, and their conversion to labelled sequences."""

import numpy as np
import pytest

from fera_live.analysis.moves.body import ON_GUARD_POSE
from fera_live.bus.messages import Poses
from fera_live.core.errors import InputError
from fera_live.core.fencing import FOOTWORK, MOVES
from fera_live.formats.csv_table import group_by_recording
from fera_live.formats.move_labels import read_move_labels
from fera_live.learning.evaluation.labelled_moves import build_sequences
from fera_live.learning.evaluation.labelled_sequence import MoveLabel

HEADER = "file,fencer,start_s,end_s,moves,blade,group\n"
CANONICAL_TABLE = HEADER + "día/a.npz,left,0.5,1.25,half_step_forward+beat,6,Ana\ndía/a.npz,left,2,3,fleche,,Ana\n"
TABLE_VARIANTS = {
    "Excel's UTF-8": "\ufeff" + CANONICAL_TABLE.replace("\n", "\r\n"),
    "semicolons and decimal commas": CANONICAL_TABLE.replace(",", ";").replace("0.5", "0,5").replace("1.25", "1,25"),
    "a row pasted twice": CANONICAL_TABLE + CANONICAL_TABLE.splitlines()[-1],
    "tabs": CANONICAL_TABLE.replace(",", "\t"),
    "a title and empty rows": "Pool 3,,\n\n" + CANONICAL_TABLE.replace("Ana\n", "Ana\n,,,,,,\n\n"),
    "typed": 'File, Fencer, Start (s), End (s), Moves, Blade, Group, Note\ndía\\a.npz , Left, .5, 1.25, "Half-step '
    'forward, Beat", 6.0, Ana, good\ndía/a.npz, LEFT, 2, 3.0E+00, Flèche, , ANA',
}


def write_and_read_labels(tmp_path, text, encoding="utf-8"):
    (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    return read_move_labels(tmp_path / "labels.csv")


def load_sequences(tmp_path, text, slow_motion=1):
    """Load the table `text` against a 100-frame, 20 fps track of the left fencer, missing in the last 20 frames."""
    (tmp_path / "a.npz").touch()
    body = np.concatenate([np.zeros((5, 2)), ON_GUARD_POSE.reshape(12, 2)])
    poses = [Poses(frame / 20, np.stack([body, body * np.nan]), np.ones((2, 17)), 0) for frame in range(100)]
    for pose in poses[80:]:
        pose.xy[:] = np.nan
    table = write_and_read_labels(tmp_path, text)
    used = {move for row in table for move in row.moves}
    return [
        sequence
        for rows in group_by_recording(table)
        for sequence in build_sequences(rows, used, lambda _: poses, slow_motion)
    ]


def test_sequences_slow_motion_converts_labels_to_real_time(tmp_path):
    (sequence,) = load_sequences(tmp_path, HEADER + "a.npz,left,8,12,lunge", slow_motion=4)
    assert sequence.intervals == [(2, 3)]


@pytest.mark.parametrize("text", [CANONICAL_TABLE, *TABLE_VARIANTS.values()], ids=["clean", *TABLE_VARIANTS])
def test_read_move_labels_format_variants_parse_equally(tmp_path, text):
    assert [row[1:] for row in write_and_read_labels(tmp_path, text)] == [
        (tmp_path / "día/a.npz", "left", (0.5, 1.25), False, ("half_step_forward", "beat"), "6", "ana"),
        (tmp_path / "día/a.npz", "left", (2, 3), False, ("fleche",), None, "ana"),
    ]


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("", "is not a label table"),
        (HEADER, "contains no label rows"),
        ("file,fencer,moves\na.npz,left,lunge", "needs either the columns start_s and end_s"),
        ("file,fencer,start_s,end_s,moves,moves\n", "two columns named moves"),
        (HEADER + "a.npz,left,1,2,lunch", "line 2: 'lunch' is not a move; use one of step_forward"),
        (HEADER + "a.npz,left,1,2,", "line 2: the moves cell is empty"),
        (HEADER + "a.npz,red,1,2,lunge", "'red' is not a fencer"),
        (HEADER + "a.npz,left,1,2,lunge,5", "'5' is not a blade line"),
        (HEADER + "a.npz,left,2,1,lunge", "not after its start"),
        (HEADER + "a.npz,left,1,,lunge", "end_s is ''"),
        (HEADER + "a.npz,left,0:01,0:02,lunge", "start_s is '0:01', which is not a non-negative number of seconds"),
        (HEADER + "a.npz,left,1,2,lunge,hit,6,Ana", "more cells than the header"),
        ("file,fencer,start_frame,end_frame,moves\na.npz,left,1.200,1.250,lunge", "not a non-negative integer"),
        ("file,fencer,start_frame,end_frame,moves\na.npz,left,90,120,lunge", "which has 100 frames"),
        (HEADER + "a.npz,left,80,112,lunge", "line 2: lies past the end of a.npz, which lasts 4.95 s"),
        (HEADER + "a.npz,right,1,2,lunge", "the right fencer is never seen"),
        (HEADER + "b" * 300 + ",left,1,2,lunge", "bb: no such file"),
        (HEADER + "b.npz,left,1,2,lunge", "b.npz: no such file"),
        (HEADER + "a.npz,left,1,2,lunge,,Ana\na.npz,left,2,3,lunge,,Bo", "in two groups"),
    ],
)
def test_move_labels_invalid_table_names_error(tmp_path, text, expected_error):
    with pytest.raises(InputError, match=expected_error):
        load_sequences(tmp_path, text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_read_move_labels_non_utf8_suggests_fix(tmp_path, encoding):
    with pytest.raises(InputError, match="save it as CSV UTF-8"):
        write_and_read_labels(tmp_path, CANONICAL_TABLE, encoding)


def test_sequences_frame_columns_convert_to_seconds(tmp_path):
    rows = "a.npz,left,10,30,step forward + beat,8\na.npz,left,30,40,counterattack + hit,6\na.npz,left,60,70,none,"
    (sequence,) = load_sequences(tmp_path, "file,fencer,start_frame,end_frame,moves,blade\n" + rows)
    assert sequence.labels == [
        MoveLabel(0.5, 1.5, "step_forward", "8"),
        MoveLabel(0.5, 1.5, "beat", "8", is_weak=True),
        MoveLabel(1.5, 2, "hit", "6"),
        MoveLabel(1.5, 2, "counterattack", "6"),
    ]
    assert [sequence.annotation_mask[round(25 * time_s)].sum() for time_s in (0.2, 2.5, 3.3)] == [0, 0, len(MOVES)]


def test_sequences_row_without_times_spans_recording(tmp_path):
    (sequence,) = load_sequences(tmp_path, HEADER + "a.npz,left,,,lunge")
    assert sequence.labels == [MoveLabel(0, 4.95, "lunge", is_weak=True)]


def test_sequences_footwork_only_table_masks_hand_moves(tmp_path):
    (sequence,) = load_sequences(tmp_path, HEADER + "a.npz,left,1,2,lunge")
    assert tuple(np.array(MOVES)[sequence.annotation_mask[35]]) == FOOTWORK


def test_sequences_row_with_missing_fencer_is_skipped_with_warning(tmp_path, caplog):
    (sequence,) = load_sequences(tmp_path, HEADER + "a.npz,left,1,2,lunge\na.npz,left,4.4,4.9,parry")
    assert [label.move for label in sequence.labels] == ["lunge"]
    assert "line 3: left out" in caplog.text
