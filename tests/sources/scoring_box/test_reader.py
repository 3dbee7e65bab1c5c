"""The box reader and the touch stage, driven by scripted box states on a simulated clock."""

import contextlib
from itertools import islice

import pytest

from fera_live.analysis.touch.stage import TouchStage
from fera_live.bus.messages import BoxStatus, Hit, Message, ProfileChanged, Scoreboard, SourceFinished, Tick, Touch
from fera_live.bus.stage import run_stages
from fera_live.core.box_address import BoxAddress, parse_box_address
from fera_live.core.errors import InputError
from fera_live.core.piste_profile import Profile
from fera_live.runtime import stage_factory
from fera_live.sources.scoring_box.reader import BoxReader
from fera_live.sources.scoring_box.transports import read_chunks
from tests.analysis.touch.test_stage import GREEN, RED, REGIONS, render_frames
from tests.support.boxes import (
    BoxEmulator,
    BoxMessageScheduler,
    BoxState,
    add_transport_prefix,
    encode_cyrano,
    encode_fpa,
    encode_openpiste,
)
from tests.support.command import wait_until

PROTOCOLS = ("favero", "fpa", "skewered", "cyrano", "openpiste")


def make_state(**hits):
    return BoxState(hits)


def play_script(protocol, script, end_s=8, weapon="foil", **profile):
    """Yield the reader's messages and a `Tick` every 5 ms. `script` maps a start time to a state; None is silence."""
    reader = BoxReader(BoxAddress(protocol, "3", "", 0), Profile(**profile), weapon)
    scheduler = BoxMessageScheduler(protocol)
    for t in (step / 200 for step in range(200 * end_s)):
        state = script[max(time_s for time_s in script if time_s <= t)]
        for message in scheduler.get_due_messages(state, t) if state else ():
            yield from reader.process_chunk(t, add_transport_prefix(protocol, message))
        yield from reader.process_chunk(t, b"")
        yield Tick(t)


def assemble_touches(messages):
    """Return the last revision of each touch."""
    outputs = run_stages(stage_factory.create_touch_stages({}, ()), messages)
    return list({output.id: output for output in outputs if isinstance(output, Touch)}.values())


def get_touch_lamps(protocol, script):
    return [tuple(touch.lamps.values()) for touch in assemble_touches(play_script(protocol, script))]


RED_AT_1 = make_state(left=("on", 1))
HALT_CASES = {
    "lit from the start": ({0: RED_AT_1, 2: BoxState()}, []),
    "the second lamp at the end of the lockout": (
        {0: BoxState(), 1: RED_AT_1, 1.325: make_state(left=("on", 1), right=("off_target", 1.325))},
        [("on", "off_target")],
    ),
    "held until the referee re-arms it": ({0: BoxState(), 1: RED_AT_1}, [("on", "none")]),
    "a hit after an early re-arm": (
        {0: BoxState(), 1: RED_AT_1, 2: BoxState(), 2.5: make_state(right=("on", 2.5))},
        [("on", "none")],
    ),
    "an unplugged fencer": (
        {
            0: BoxState(),
            **{
                t + gap: state
                for t in (1, 3.2, 5.4)
                for gap, state in ((0, make_state(left=("off_target", t))), (2, BoxState()))
            },
        },
        [("off_target", "none")],
    ),
    "unplugged from the start": (
        {0: make_state(left=("off_target", 0)), 2: BoxState(), 2.2: make_state(left=("off_target", 2.2))},
        [],
    ),
    "a hit on an unplugged fencer": (
        {
            0: make_state(left=("off_target", 0)),
            2: BoxState(),
            2.2: make_state(left=("off_target", 2.2)),
            2.4: make_state(left=("off_target", 2.2), right=("on", 2.4)),
        },
        [("off_target", "on")],
    ),
}


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(("script", "expected"), HALT_CASES.values(), ids=HALT_CASES)
def test_reader_halt_yields_one_touch(protocol, script, expected):
    assert get_touch_lamps(protocol, script) == expected


def test_cyrano_lost_rearm_datagram_loses_no_touch():
    script = {0: BoxState(), 1: RED_AT_1, 4: make_state(right=("on", 4))}
    assert get_touch_lamps("cyrano", script) == [("on", "none"), ("none", "on")]


def test_touch_closes_on_second_lamp_or_after_lockout():
    def get_close_time(state):
        stage = TouchStage()
        now_s = 0
        for message in play_script("skewered", {0: BoxState(), 1: state}):
            now_s = message.t if isinstance(message, Tick) else now_s
            if isinstance(message, stage.inputs) and any(
                isinstance(output, Touch) for output in stage.handle_message(message)
            ):
                break
        return now_s

    assert get_close_time(make_state(left=("on", 1), right=("on", 1))) < 1.02
    assert 1.325 < get_close_time(RED_AT_1) < 1.48


def test_touch_source_finished_waits_for_box_lockout():
    messages = list(play_script("favero", {0: BoxState(), 1: RED_AT_1}, 2))
    messages.insert(messages.index(Tick(1.2)), SourceFinished("source", 1.2))
    assert [touch.lamps["right"] for touch in assemble_touches(messages)] == ["none"]


def test_reader_disconnection_in_lockout_leaves_other_lamp_unknown():
    assert get_touch_lamps("favero", {0: BoxState(), 1: RED_AT_1, 1.15: None, 4: RED_AT_1}) == [("on", "unknown")]


@pytest.mark.parametrize(("protocol", "silence_s"), [("favero", 0), ("fpa", 4)])
def test_reader_silent_box_stops_status_messages(protocol, silence_s):
    status_times_s = [
        message.t for message in play_script(protocol, {0: BoxState(), 1: None}) if isinstance(message, BoxStatus)
    ]
    assert max(status_times_s) == pytest.approx(silence_s or 1, abs=0.3)


def test_skewered_hits_and_contacts_use_camera_clock():
    delayed_state = make_state(left=("on", 1.75), right=("off_target", 1.87))
    script = {
        0: BoxState(),
        1.2: BoxState(has_blade_contact=True),
        1.23: BoxState(),
        1.25: BoxState(has_blade_contact=True),
        1.3: BoxState(),
        2: delayed_state,
    }
    (touch,) = assemble_touches(play_script("skewered", script, camera_delay_s=0.35, swap_lamps=True))
    assert touch.lamps == {"left": "off_target", "right": "on"}
    assert touch.lamp_s == pytest.approx({"right": 2.1, "left": 2.22})
    assert touch.contacts_s == (1.55,)
    assert assemble_touches(play_script("skewered", {0: BoxState(), 2: delayed_state}))[0].contacts_s is None


def test_openpiste_delayed_hit_keeps_its_timestamp():
    reader = BoxReader(BoxAddress("openpiste", "3", "", 0), Profile())
    scheduler = BoxMessageScheduler("openpiste")
    for arrived_s, state, sent_s in ((100, BoxState(), 7), (101.4, RED_AT_1, 8)):
        messages = [
            message
            for data in scheduler.get_due_messages(state, sent_s)
            for message in reader.process_chunk(arrived_s, b"live " + data)
        ]
    assert [message.time_s for message in messages if isinstance(message, Hit)] == [pytest.approx(101)]


def test_reader_both_lamps_on_one_side_yields_unknown():
    reader = BoxReader(BoxAddress("fpa", "", "", 0), Profile())
    messages = [
        *reader.process_chunk(0, encode_fpa(BoxState(), 0)[0]),
        *reader.process_chunk(1, b"\x01\x14R1G0W0w1\x04"),
        *reader.process_chunk(1.5, b""),
    ]
    assert [message.lamp for message in messages if isinstance(message, Hit)] == ["unknown"]


@pytest.mark.parametrize(("next_state", "expected"), [(BoxState(), []), (RED_AT_1, [1.2])])
def test_fpa_lamp_at_repeat_time_awaits_confirmation(next_state, expected):
    reader = BoxReader(BoxAddress("fpa", "", "", 0), Profile())
    messages = [
        message
        for t, state in ((0, BoxState()), (1.2, RED_AT_1), (2.4, next_state))
        for message in reader.process_chunk(t, encode_fpa(state, t)[0])
    ]
    assert [message.time_s for message in messages if isinstance(message, Hit)] == pytest.approx(expected)


def test_fpa_rearm_at_repeat_time_keeps_next_off_target_hit():
    script = {
        0: BoxState(),
        1: make_state(left=("off_target", 1)),
        3.4: BoxState(),
        5: make_state(left=("off_target", 5)),
    }
    assert get_touch_lamps("fpa", script) == [("off_target", "none")] * 2


def test_reader_scoreboard_follows_profile():
    def get_scoreboards(**profile):
        messages = play_script("cyrano", {0: BoxState(score=(3, 2))}, 1, **profile)
        return [
            (message.score, message.names, message.clock_s) for message in messages if isinstance(message, Scoreboard)
        ]

    assert get_scoreboards(swap_lamps=True)[-1] == ({"left": 2, "right": 3}, {"left": "Roux", "right": "Lind"}, 101)
    assert get_scoreboards(box_keeps_score=False) == []


def test_touch_video_lamps_count_only_without_box():
    frames = list(render_frames(("right_on", 1, 3, GREEN), ("left_on", 6, 8, RED)))
    messages = sorted(
        [*play_script("favero", {0: BoxState(), 1: RED_AT_1, 3: None}), *frames],
        key=lambda message: getattr(message, "t", None) or getattr(message, "time_s", 0),
    )
    touches = assemble_touches([ProfileChanged("a", Profile(lamps=REGIONS)), *messages])
    assert [(round(touch.time_s), *touch.lamps.values()) for touch in touches] == [(1, "on", "none"), (6, "on", "none")]


def process_chunks(protocol, *chunks, identifier="3", message_type=Hit):
    reader = BoxReader(BoxAddress(protocol, identifier, "", 0), Profile())
    return [
        message for t, data in chunks for message in reader.process_chunk(t, data) if isinstance(message, message_type)
    ]


def make_cyrano_chunk(state, piste="3"):
    return add_transport_prefix("cyrano", *encode_cyrano(state, 0, piste))


def test_cyrano_long_silence_loses_no_hit():
    hits = process_chunks("cyrano", (0, make_cyrano_chunk(BoxState())), (60, make_cyrano_chunk(RED_AT_1)))
    assert [hit.time_s for hit in hits] == [60]


def test_cyrano_unnamed_piste_requires_single_piste_in_discovery():
    scoreboards = process_chunks(
        "cyrano", *((t, make_cyrano_chunk(BoxState())) for t in (0, 3, 6)), identifier="", message_type=Scoreboard
    )
    assert [scoreboard.t for scoreboard in scoreboards] == [6]
    reader = BoxReader(BoxAddress("cyrano", "", "", 0), Profile())
    list(reader.process_chunk(0, make_cyrano_chunk(BoxState())))
    assert list(reader.process_chunk(9, make_cyrano_chunk(RED_AT_1, "4"))) == []
    for t, piste in ((10, "3"), (100, "4"), (200, "4")):
        with pytest.raises(InputError, match="specify yours"):
            list(reader.process_chunk(t, make_cyrano_chunk(BoxState(), piste)))
        reader.reset_connection()


def test_openpiste_back_online_reports_first_hit():
    _, dark, score, _ = (b"retained " + message for message in encode_openpiste(BoxState(score=(2, 1)), 0))
    offline_chunks = [(0, b'retained connection {"online":false}'), (0, score), (0, dark), (1, b"")]
    assert process_chunks("openpiste", *offline_chunks, message_type=Message) == []
    online_chunks = [(5, b'live connection {"online":true}'), (9, b"live " + encode_openpiste(RED_AT_1, 9)[1])]
    scoreboard, hit, _ = process_chunks("openpiste", *offline_chunks, *online_chunks, message_type=Hit | Scoreboard)
    assert scoreboard.score == {"left": 2, "right": 1}
    assert hit.time_s == 9


def test_reader_no_running_flag_infers_it_from_countdown():
    script = {0: BoxState(), 1: BoxState(clock_s=100), 2: BoxState(clock_s=99), 5: BoxState(clock_s=180)}
    running_times_s = [
        message.t for message in play_script("favero", script) if isinstance(message, Scoreboard) and message.running
    ]
    assert min(running_times_s) == pytest.approx(1.15, abs=0.16)
    assert max(running_times_s) == pytest.approx(3.1, abs=0.16)


@pytest.mark.parametrize("confirmation", [b"\x01\x13N\x02 1:41\x04", encode_fpa(BoxState(score=(1, 0)), 0)[2]])
def test_fpa_pending_lamp_is_confirmed_by_clock_or_score(confirmation):
    dark, _, score = encode_fpa(BoxState(), 0)
    chunks = [(0, dark + b"\x01\x13R\x02 1:42\x04" + score), (1.2, encode_fpa(RED_AT_1, 0)[0])]
    assert process_chunks("fpa", *chunks) == []
    assert [hit.time_s for hit in process_chunks("fpa", *chunks, (1.3, confirmation))] == [1.2]


@pytest.mark.parametrize("key_s", [2.3, 1.5])
def test_touch_earlier_key_hit_keeps_box_lamp(key_s):
    messages = list(play_script("skewered", {0: BoxState(), 3: make_state(left=("on", 3))}))
    messages.insert(messages.index(Tick(key_s)), Hit.from_lamp(key_s, "right", "on", "key"))
    touch = assemble_touches(messages)[-1]
    assert touch.time_s == 3
    assert touch.lamps == {"left": "on", "right": "none"}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_box_sabre_white_lamp_neither_opens_nor_delays_touch(protocol):
    fault = {"left": ("off_target", 1)}
    script = {0: BoxState(), 1: BoxState(fault), 4: BoxState(fault | {"right": ("on", 4)})}
    (touch,) = assemble_touches(play_script(protocol, script, weapon="sabre"))
    assert touch.lamps == {"left": "none", "right": "on"}
    assert touch.time_s == pytest.approx(4, abs=0.06)


@pytest.mark.parametrize("rename_s", [9, 60])
def test_cyrano_renamed_box_is_followed(rename_s):
    chunks = [(t, make_cyrano_chunk(BoxState())) for t in (0, 3, 6)]
    chunks += [(rename_s + offset_s, make_cyrano_chunk(BoxState(), "blue")) for offset_s in range(0, 18, 3)]
    chunks.append((rename_s + 18, make_cyrano_chunk(RED_AT_1, "blue")))
    assert [hit.time_s for hit in process_chunks("cyrano", *chunks, identifier="")] == [rename_s + 18]


def test_cyrano_second_sender_is_refused_after_any_silence():
    with pytest.raises(InputError, match="received pistes '3' and '4'"):
        process_chunks(
            "cyrano",
            (0, make_cyrano_chunk(BoxState())),
            (600, b"10.0.0.4 " + encode_cyrano(BoxState(), 0, "4")[0]),
            identifier="",
        )


@pytest.mark.parametrize("separator", [b"", b"\r\n"])
def test_cyrano_joined_frames_are_read_in_order(separator):
    states = RED_AT_1, make_state(left=("on", 1), right=("on", 1))
    datagram = add_transport_prefix("cyrano", separator.join(encode_cyrano(state, 0)[0] for state in states))
    hits = process_chunks("cyrano", (0, make_cyrano_chunk(BoxState())), (3, datagram))
    assert [hit.side for hit in hits] == ["left", "right"]


def test_cyrano_waiting_state_start_time_is_no_clock():
    waiting = make_cyrano_chunk(BoxState(clock_s=10 * 60 + 30)).replace(b"|H|", b"|W|")
    halted = add_transport_prefix("cyrano", b"|EFP1.1|INFO|3|||||||||||H|%|")
    chunks = [
        (0, make_cyrano_chunk(BoxState(clock_s=0))),
        (1, waiting),
        (2, halted),
        (3, make_cyrano_chunk(BoxState(clock_s=180))),
    ]
    scoreboards = process_chunks("cyrano", *chunks, message_type=Scoreboard)
    assert [scoreboard.clock_s for scoreboard in scoreboards] == [0, None, None, 180]


def test_openpiste_match_and_state_set_period_and_clock():
    chunks = [(0, b"live " + message) for message in encode_openpiste(BoxState(), 0)]
    chunks += [(1, b'live match {"match":12,"round":3}'), (2, b'live state {"state":"W"}')]
    scoreboards = process_chunks("openpiste", *chunks, message_type=Scoreboard)[-2:]
    assert [(scoreboard.period, scoreboard.clock_s) for scoreboard in scoreboards] == [(3, 101), (3, None)]


def test_openpiste_delayed_contact_keeps_its_timestamp():
    chunks = [(100, b"live " + message) for message in encode_openpiste(BoxState(), 7)]
    chunks.append((101.4, b'live blade_contact {"ts":8000,"active":true}'))
    assert process_chunks("openpiste", *chunks, message_type=BoxStatus)[-1].contacts_s == (101,)


def test_openpiste_software_match_sets_period_without_status(find_program, tmp_path):
    find_program("mosquitto")
    with (
        BoxEmulator("openpiste", tmp_path) as box,
        contextlib.closing(read_chunks(parse_box_address(box.address))) as chunks,
    ):
        box.publish_message("openpiste/3/software/match", '{"round":2}', 1, retain=True)
        match = wait_until(lambda: next((chunk for chunk in islice(chunks, 10) if b" match " in chunk), None))
    assert process_chunks("openpiste", (0, match), (1, b""), message_type=Message) == []
    state = [(1 + index, b"live " + message) for index, message in enumerate(encode_openpiste(BoxState(), 0))]
    assert process_chunks("openpiste", (0, match), *state, message_type=Scoreboard)[-1].period == 2


@pytest.mark.parametrize("damaged", [b"\x01\x14R0G0W0w\x04", b"\x01\x14R0G0W0w0", b"\x14R0G0W0w0\x04", b"\x9a\x33"])
@pytest.mark.parametrize("first_state", [RED_AT_1, make_state(left=("on", 1), right=("on", 1))])
def test_fpa_damaged_rearm_message_loses_no_touch(first_state, damaged):
    dark, first_lamps, red = (encode_fpa(state, 0)[0] for state in (BoxState(), first_state, RED_AT_1))
    chunks = [(0, dark), (1, first_lamps), (2.2, first_lamps), (3, damaged)]
    assert [hit.side for hit in process_chunks("fpa", *chunks, (3.7, red)) if hit.time_s == 3.7] == ["left"]
    assert {hit.time_s for hit in process_chunks("fpa", *chunks, (3.4, first_lamps))} == {1}  # a repeat


def test_fpa_irregular_repeat_without_damage_is_no_touch():
    dark, red = (encode_fpa(state, 0)[0] for state in (BoxState(), RED_AT_1))
    assert [hit.time_s for hit in process_chunks("fpa", (0, dark), (1, red), (3.7, red))] == [1]


@pytest.mark.parametrize(
    ("digits", "expected_s"),
    [
        ("0:11 0:10 0:09 0:08 3:00", [11, 10, 9, 8, 180]),
        ("0:10 9:97 9:50 8:55 8:55 3:00 2:59", [10, 9.97, 9.5, 8.55, 8.55, 180, 179]),
        ("0:10 0:99 0:90 0:80 0:00", [10, 9.9, 9, 8, 0]),
        ("0:30 0:75", [30, 30]),
    ],
)
def test_favero_last_ten_seconds_count_down_in_any_coding(digits, expected_s):
    chunks = []
    for index, (high, low) in enumerate(text.split(":") for text in digits.split()):
        frame = [0xFF, 0, 0, int(low, 16), int(high), 0, 1, 1, 0]
        chunks.append((index / 2, bytes([*frame, sum(frame) % 256]) * 2))
    scoreboards = process_chunks("favero", *chunks, message_type=Scoreboard)
    assert [scoreboard.clock_s for scoreboard in scoreboards] == pytest.approx(expected_s)


@pytest.mark.parametrize("identifier", ["3", "10.0.0.3"])
def test_cyrano_other_host_naming_the_piste_is_ignored(identifier):
    other = b"10.0.0.66 " + encode_cyrano(RED_AT_1, 0, identifier)[0]
    chunks = [
        (0, make_cyrano_chunk(BoxState())),
        (3, other),
        (4, b"10.0.0.66 |EFP2|"),
        (5, make_cyrano_chunk(BoxState())),
        (8, make_cyrano_chunk(RED_AT_1)),
    ]
    assert [hit.time_s for hit in process_chunks("cyrano", *chunks, identifier=identifier)] == [8]


def test_cyrano_other_host_after_silence_is_refused_with_its_address():
    with pytest.raises(InputError, match=r"cyrano:10\.0\.0\.66"):
        process_chunks(
            "cyrano", (0, make_cyrano_chunk(BoxState())), (60, b"10.0.0.66 " + encode_cyrano(RED_AT_1, 0)[0])
        )
