"""Buzzer detection, in a video's audio track and from a microphone."""

import contextlib
import itertools
import os
import subprocess
import threading
import time
from types import SimpleNamespace

import av
import numpy as np
import pytest
from playwright.sync_api import expect

from fera_live.bus.messages import Hit, ProfileChanged, Tone, Touch
from fera_live.bus.stage import run_stages
from fera_live.core.errors import InputError
from fera_live.core.piste_profile import Buzzer, Profile
from fera_live.runtime import stage_factory
from fera_live.runtime.buzzer_touches import detect_buzzer_touches
from fera_live.sources.buzzer.tone_detector import ToneDetector
from tests.support.command import invoke_cli_expecting_error, invoke_cli_jsonl, wait_until

SAMPLE_RATE_HZ = 16_000
TIMES_S = np.arange(20 * SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ


def make_tone(start_s, pitch_hz=2400, amplitude=0.1, duration_s=1.5, t=TIMES_S):
    """Return the first two harmonics of a square wave, like a buzzer's, sampled at the times `t`."""
    is_active = (start_s <= t) & (t < start_s + duration_s)
    harmonics = [harmonic for harmonic in (1, 3) if harmonic * pitch_hz < SAMPLE_RATE_HZ / 2]
    return is_active * amplitude * sum(np.sin(2 * np.pi * harmonic * pitch_hz * t) / harmonic for harmonic in harmonics)


def write_video_with_audio(path, sound, video_offset_s=0.0):
    with av.open(str(path), "w") as container:
        video = container.add_stream("libx264", 5, width=64, height=48)
        audio = container.add_stream("aac", SAMPLE_RATE_HZ, layout="mono")
        for index in range(5 * len(sound) // SAMPLE_RATE_HZ):
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), 90, np.uint8), "bgr24")
            frame.pts = index + round(5 * video_offset_s)
            container.mux(video.encode(frame))
        samples = av.AudioFrame.from_ndarray(sound[None].astype(np.float32), "fltp", "mono")
        samples.sample_rate = SAMPLE_RATE_HZ
        samples.pts = 0
        container.mux([*audio.encode(samples), *audio.encode(), *video.encode()])
    return path


def test_analyze_buzzer_among_other_sounds_finds_touches(tmp_path, toy_models, grey_video):
    shout = 0.2 * ((TIMES_S > 5) & (TIMES_S < 6)) * np.sin(2 * np.pi * (2300 * TIMES_S + 20 * np.sin(9 * TIMES_S)))
    blade = 0.4 * (TIMES_S > 7) * np.exp(-9 * (TIMES_S - 7).clip(0)) * np.sin(2 * np.pi * 2400 * TIMES_S)
    distractors = (
        make_tone(8.5, 2900)
        + make_tone(10.5, amplitude=0.02, duration_s=2.5)
        + make_tone(17, duration_s=0.08)
        + shout
        + blade
    )
    background = np.random.default_rng(0).normal(0, 0.02, len(TIMES_S)) + make_tone(0, 600, duration_s=20)
    video = write_video_with_audio(
        tmp_path / "pool.mkv",
        background + distractors + make_tone(2) + make_tone(12, amplitude=0.08) + make_tone(14.7),
        video_offset_s=0.4,
    )
    calls = invoke_cli_jsonl("analyze", video, "--buzzer", 1.9, "--models", toy_models, "--lm", "none")
    assert [call["time_s"] for call in calls] == pytest.approx([1.6, 11.6, 14.3], abs=0.1)
    assert {(*call["lamps"].values(), call["point"]) for call in calls} == {("unknown", "unknown", "unknown")}
    assert "no steady tone" in invoke_cli_expecting_error("analyze", video, "--buzzer", 18.5)
    assert "no audio track" in invoke_cli_expecting_error("analyze", grey_video, "--buzzer", 1)


@pytest.mark.parametrize(("clip", "lamp_s"), [("epee-851a76.mp4", 4.2), ("sabre-579648.mp4", 2.134)])
def test_buzzer_option_real_clip_finds_touch(shared_directory, clip, lamp_s):
    touches, _ = detect_buzzer_touches(shared_directory / "data/clips" / clip, lamp_s, ())
    assert [touch.time_s for touch in touches] == [pytest.approx(lamp_s, abs=0.15)]


def add_noise(sound, duration_s):
    """Truncate `sound` and add white noise, as FFmpeg's AAC encoder can hang on a noiseless tone."""
    return sound[: duration_s * SAMPLE_RATE_HZ] + np.random.default_rng(0).normal(0, 0.01, duration_s * SAMPLE_RATE_HZ)


def make_shout(start_s):
    """Return a 1 s shout at 580 Hz, with harmonics and a 1% vibrato."""
    phase = 2 * np.pi * 580 * (TIMES_S + 0.01 / 30 * np.sin(30 * TIMES_S))
    return ((start_s <= TIMES_S) & (start_s + 1 > TIMES_S)) * sum(0.2 / n * np.sin(n * phase) for n in range(1, 6))


def make_ring(start_s):
    """Return the exponentially decaying ring of a struck blade."""
    return 0.3 * (start_s <= TIMES_S) * np.exp(-3 * (TIMES_S - start_s).clip(0)) * np.sin(2 * np.pi * 2400 * TIMES_S)


@pytest.mark.parametrize("make_sound", [make_shout, make_ring, lambda start_s: make_tone(start_s, amplitude=0.004)])
def test_buzzer_option_unclear_test_tone_is_refused(tmp_path, make_sound):
    sound = add_noise(make_sound(2), 5)
    with pytest.raises(InputError, match="not clearly a buzzer"):
        detect_buzzer_touches(write_video_with_audio(tmp_path / "unclear.mkv", sound), 2, ())


@pytest.mark.parametrize("pitch_hz", [500, 1250, 2400, 4500])
def test_tone_detector_buzzer_of_any_pitch_is_clear(pitch_hz):
    tone = max(ToneDetector().detect_tones(4, add_noise(make_tone(2, pitch_hz), 4)), key=lambda tone: tone.level_db)
    assert tone.is_clear
    assert tone.pitch_hz == pytest.approx(pitch_hz, abs=10)
    assert tone.duration_s == pytest.approx(0.8, abs=0.05)


def test_buzzer_option_louder_shout_at_mark_learns_buzzer(tmp_path):
    video = write_video_with_audio(tmp_path / "shout.mkv", add_noise(make_tone(2, 4000, 0.05) + make_shout(2.5), 5))
    (touch,), buzzer = detect_buzzer_touches(video, 2.5, ())
    assert buzzer.pitch_hz == 4000
    assert touch.time_s == pytest.approx(2, abs=0.05)


def test_buzzer_option_quiet_short_or_decaying_tone_is_doubtful(tmp_path):
    sound = make_tone(2) + make_tone(5, amplitude=0.045) + make_tone(8, duration_s=0.35) + make_ring(11) + make_tone(15)
    touches, _ = detect_buzzer_touches(write_video_with_audio(tmp_path / "pool.mkv", add_noise(sound, 17)), 2, ())
    assert [round(touch.time_s) for touch in touches] == [2, 5, 8, 11, 15]
    assert [touch.is_doubtful for touch in touches] == [False, True, True, True, False]


@pytest.mark.parametrize("name", ["foil-1.mp4", "foil-2.mp4", "foil-3.mp4"])
@pytest.mark.parametrize("mark_s", [2.5, 3.0])
def test_buzzer_option_real_foil_finds_only_the_hit_as_certain(shared_directory, name, mark_s):
    touches, buzzer = detect_buzzer_touches(shared_directory / "data/foil-videos" / name, mark_s, ())
    assert buzzer.pitch_hz == 4000
    assert [touch.time_s for touch in touches if not touch.is_doubtful] == [pytest.approx(2.5, abs=0.15)]


def test_touch_from_buzzer_gets_lamps_from_keys():
    key_hits = Hit.from_lamp(3.9, "right", "on", "key"), Hit.from_lamp(4.4, "left", "off_target", "key")
    outputs = run_stages(
        stage_factory.create_touch_stages({}, ()),
        [ProfileChanged("a", Profile(buzzer=Buzzer(2400, -20))), Tone(3, 2410, -22), *key_hits],
    )
    assert [(touch.time_s, *touch.lamps.values()) for touch in outputs if isinstance(touch, Touch)] == [
        (3, "unknown", "unknown"),
        (3, "none", "on"),
        (3, "off_target", "on"),
    ]


@pytest.fixture
def fake_microphone(tmp_path_factory, monkeypatch, find_program):
    """A PulseAudio server with one microphone, controlled by the `is_buzzing` and `is_muted` attributes."""
    directory = tmp_path_factory.mktemp("sound")
    monkeypatch.setenv("PULSE_SERVER", f"unix:{directory}/socket")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(directory))
    modules = [
        f"module-native-protocol-unix socket={directory}/socket auth-anonymous=1",
        f"module-pipe-source file={directory}/pipe format=float32le rate={SAMPLE_RATE_HZ} channels=1 "
        "source_properties=device.description=Hall",
    ]
    command = [find_program("pulseaudio"), "-n", "--exit-idle-time=-1", *(f"--load={module}" for module in modules)]
    microphone = SimpleNamespace(is_buzzing=False, is_muted=False)
    stopped = threading.Event()

    def write_samples(pipe):
        """Write a block of 20 ms at a time, in real time."""
        rng = np.random.default_rng(0)
        start_time_s = time.monotonic()
        for step in itertools.count(1):
            if stopped.wait(max(0, start_time_s + step / 50 - time.monotonic())):
                return
            t = (step * SAMPLE_RATE_HZ // 50 + np.arange(SAMPLE_RATE_HZ // 50)) / SAMPLE_RATE_HZ
            sound = rng.normal(0, 0.01, len(t)) + microphone.is_buzzing * make_tone(0, duration_s=1e9, t=t)
            with contextlib.suppress(BlockingIOError):
                os.write(pipe, (sound * (not microphone.is_muted)).astype(np.float32).tobytes())

    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        wait_until((directory / "pipe").exists)
        pipe = os.open(directory / "pipe", os.O_RDWR | os.O_NONBLOCK)
        writer_thread = threading.Thread(target=write_samples, args=(pipe,))
        writer_thread.start()
        yield microphone
        stopped.set()
        writer_thread.join()
        os.close(pipe)
        server.kill()


def test_run_microphone_learns_buzzer_from_test_hit(start_live_process, page, fake_microphone, grey_video, toy_models):
    def play_buzzer_until(locator):
        time.sleep(0.6)  # the onset detector needs a quiet baseline
        fake_microphone.is_buzzing = True
        expect(locator).to_be_visible()
        fake_microphone.is_buzzing = False

    live_process = start_live_process("run", "--source", grey_video, "--models", toy_models, "--duration", 90)
    page.goto(live_process.url + "setup.html")
    page.get_by_label("Microphone").select_option("Hall")
    expect(page.locator("#buzzer-state")).to_contain_text("Make a test hit")
    page.get_by_role("button", name="Make a test hit").click()
    play_buzzer_until(page.get_by_text("A note of 2406 Hz was heard"))
    page.get_by_text("That is right").click()
    expect(page.locator("#buzzer-state")).to_contain_text("Listening for a note of 2406 Hz")
    page.get_by_role("link", name="Referee", exact=True).click()
    play_buzzer_until(page.locator(".lamps.unknown").first)
    (call,) = wait_until(lambda: live_process.calls)
    assert call["lamps"] == {"left": "unknown", "right": "unknown"}
    assert call["point"] == "unknown"
    fake_microphone.is_muted = True
    expect(page.locator("#status")).to_contain_text("No sound from the microphone")
    fake_microphone.is_muted = False
    expect(page.locator("#status")).not_to_contain_text("No sound")
