"""The reviewer's dataset layouts and its grouped split."""

import json
import shutil
from pathlib import Path

import pytest

from fera_live.core.errors import InputError
from fera_live.learning.reviewer.datasets import read_dataset
from fera_live.learning.reviewer.incidents import Incident, TooFewGroupsError, split_incidents


def write_file(path, content=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content or str(path))
    return path


def test_read_dataset_mvfoul_maps_classes_and_skips_ambiguous(tmp_path, caplog):
    cases = [
        ("Tackling", "No Offence", "", "no_foul"),
        ("Holding", "No offence", "", "no_foul"),
        ("Pushing", "Offence", "1.0", "minor_foul"),
        ("Tackling", "Offence", "3.0", "serious_foul"),
        ("Elbowing", "Offence", "5.0", "violent_conduct"),
        ("Dive", "Between", "", "simulation"),
        ("Tackling", "Offence", "2.0", None),
        ("Tackling", "Between", "3.0", None),
        ("Dont know", "Offence", "3.0", None),
    ]
    actions = {
        number: {"UrlLocal": "a\\b", "Action class": kind, "Offence": offence, "Severity": severity, "Clips": [{}, {}]}
        for number, (kind, offence, severity, _) in enumerate(cases)
    }
    for part in ("Train", "Test"):
        write_file(tmp_path / part / "annotations.json", json.dumps({"Actions": actions}))
        for number in actions:
            write_file(tmp_path / part / f"action_{number}/clip_0.mp4")
    sport, incidents = read_dataset(tmp_path)
    assert sport == "football"
    assert [incident.label for incident in incidents] == [foul for *_, foul in cases if foul]
    assert {(incident.group, incident.video.parts[-3]) for incident in incidents} == {("a\\b", "Train")}
    assert "3 of 9 actions" in caplog.text
    assert f"{tmp_path / 'Train/action_5/clip_1.mp4'}: is annotated but missing" in caplog.text


def test_read_dataset_class_directories_give_sport_and_group(tmp_path):
    for name in ("No Foul/Final/a.MP4", "minor-foul/final/b.mov", "minor-foul/c.mp4", "minor-foul/._c.mp4", "x/a.txt"):
        write_file(tmp_path / name)
    sport, incidents = read_dataset(tmp_path)
    actual = [(incident.video.name, incident.label, incident.group) for incident in incidents]
    assert sport == "football"
    assert actual == [("a.MP4", "no_foul", "final"), ("c.mp4", "minor_foul", ""), ("b.mov", "minor_foul", "final")]
    write_file(tmp_path / "serius/d.mp4")
    with pytest.raises(InputError, match="serius: is not a class of football"):
        read_dataset(tmp_path)
    with pytest.raises(InputError, match=r"needs labels\.csv"):
        read_dataset(tmp_path / "x")


@pytest.mark.parametrize(
    ("rows", "expected_error"),
    [
        ("a.npz,1,left,", "is not a video"),
        ("a.mp4,1,left,Ana\na.mp4,9,left,Bo", "more than one group"),
        ("a.mp4,1,left,\na.mp4,,right,", "needs a time_s"),
        ("b.mp4,1,left,", "no such file"),
    ],
)
def test_read_dataset_invalid_table_raises(tmp_path, rows, expected_error):
    write_file(tmp_path / "a.mp4")
    write_file(tmp_path / "a.npz")
    with pytest.raises(InputError, match=expected_error):
        read_dataset(write_file(tmp_path / "labels.csv", f"file,time_s,label,group\n{rows}"))


@pytest.mark.parametrize("seed", range(5))
def test_split_incidents_keeps_groups_disjoint_and_trains_on_rare_class(tmp_path, seed):
    videos = [write_file(tmp_path / f"{number}.mp4") for number in range(20)]
    incidents = [Incident("", video, time_s, "left") for video in videos for time_s in (1, 2)]
    incidents.append(Incident("", shutil.copyfile(videos[0], tmp_path / "copy.mp4"), 3, "none", "another bout"))
    dataset_split = split_incidents(incidents, seed)
    assert [len({incident.video.read_text() for incident in part}) for part in dataset_split] == [14, 2, 4]
    assert incidents[-1] in dataset_split.training
    second_split = split_incidents(incidents, seed, is_trained_on=lambda incident: incident.video not in videos[17:])
    assert {incident.video for incident in second_split.validation + second_split.test} == set(videos[17:])
    with pytest.raises(TooFewGroupsError):
        split_incidents(incidents[:4], seed)


def test_split_incidents_stored_bouts_match_released_split():
    incidents = [
        Incident(str(bout), Path(f"missing/{bout}.mp4"), 1, "left", f"stored bout {bout}") for bout in range(1, 21)
    ]
    dataset_split = split_incidents(incidents, 0)
    assert [int(incident.name) for incident in dataset_split.validation] == [10, 11]
    assert [int(incident.name) for incident in dataset_split.test] == [1, 7, 16, 17]
