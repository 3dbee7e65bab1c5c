"""`analyze` over a directory: parallel jobs, the checkpoint, and a Ray cluster."""

import json
import shutil
import subprocess

import psutil
import pytest

from fera_live.core.files import get_cache_directory
from fera_live.formats.track import write_track
from fera_live.sources.simulator.random_bouts import sample_random_bout
from tests.support.command import COMMAND, invoke_cli, invoke_cli_jsonl, run_cli, wait_for_processes, wait_until

RESUME_MESSAGE = "resuming the batch"


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    directory = tmp_path_factory.mktemp("archive")
    for seed in range(6):
        bout, poses = sample_random_bout(seed)
        path = directory / f"day {seed % 2}/{seed}.npz"
        path.parent.mkdir(exist_ok=True)
        touch = bout.phrases[0].touch
        write_track(path, [pose for pose in poses if -3 < pose.t - touch.time_s < 0.5], touch)
    return directory


@pytest.mark.slow
def test_analyze_jobs_after_kill_resumes_with_same_calls(archive):
    expected_calls = invoke_cli_jsonl("analyze", *sorted(archive.rglob("*.npz")))
    assert len(expected_calls) == 6
    arguments = "analyze", archive, "--jobs", "2", "--jsonl"
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline()) == expected_calls[0]
        workers = psutil.Process(process.pid).children()
        process.kill()
    wait_for_processes(workers)
    resumed = run_cli(*arguments)
    assert [json.loads(line) for line in resumed.stdout.splitlines()] == expected_calls
    assert RESUME_MESSAGE in resumed.stderr
    assert not list(get_cache_directory("batches").iterdir())


def test_analyze_after_error_repeats_only_changed_recordings(archive, tmp_path):
    for name in "ab":
        shutil.copy(archive / "day 0/0.npz", tmp_path / f"{name}.npz")
    (tmp_path / "c.npz").write_text("half a download")
    completed = invoke_cli("analyze", tmp_path, "--lm", "none")
    assert completed.returncode == 2
    assert completed.stdout.count("\n") == 2
    assert "c.npz" in completed.stderr
    assert RESUME_MESSAGE not in invoke_cli("analyze", tmp_path, "--lm", "none", "--weapon", "sabre").stderr
    for name in "bc":
        shutil.copy(archive / "day 0/2.npz", tmp_path / f"{name}.npz")
    completed = invoke_cli("analyze", tmp_path, "--lm", "none")
    assert completed.returncode == 0
    assert completed.stdout.count("\n") == 3
    assert "1 of 3 recordings" in completed.stderr


def test_analyze_save_uses_checkpoint_only_if_bout_is_stored(grey_video, toy_models, tmp_path):
    directory = tmp_path / "day"
    directory.mkdir()
    shutil.copy(grey_video, directory / "a.mp4")
    (directory / "b.mp4").write_text("half a download")
    command = "analyze", directory, "--models", toy_models, "--touch", "left=on@1", "--save", "--store", tmp_path / "s"
    assert RESUME_MESSAGE not in invoke_cli(*command).stderr
    assert RESUME_MESSAGE in invoke_cli(*command).stderr
    shutil.rmtree(tmp_path / "s")
    assert RESUME_MESSAGE not in invoke_cli(*command).stderr
    assert len(list(tmp_path.glob("s/clips/*.mp4"))) == 1


@pytest.fixture
def cluster_address(monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # binds the cluster to the loopback address
    from ray.cluster_utils import Cluster

    cluster = Cluster(True, head_node_args={"num_cpus": 2, "include_dashboard": False, "object_store_memory": 10**8})
    yield cluster.address
    cluster.shutdown()


@pytest.mark.extras
def test_analyze_ray_worker_killed_gives_same_calls(cluster_address, foil_clip, tmp_path):
    clip, options = foil_clip
    directory = tmp_path / "videos"
    directory.mkdir()
    for name in "abc":
        shutil.copy(clip, directory / f"{name}.mp4")

    def list_busy_workers():
        return [child for child in psutil.Process().children(True) if "ray::<lambda>" in " ".join(child.cmdline())]

    command = [*COMMAND, "analyze", directory, *options, "--ray", cluster_address, "--jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        wait_until(list_busy_workers)[0].kill()
        calls = [json.loads(line) for line in process.stdout]
    assert process.returncode == 0
    assert len(calls) == 3
    assert calls == invoke_cli_jsonl("analyze", directory, *options)
