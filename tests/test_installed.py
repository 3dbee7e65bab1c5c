"""The package as installed from a wheel or a git URL: in a new environment, with no extras, outside the checkout."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fera_live.cli.live import DEMO_SEED
from fera_live.sources.simulator.bout import simulate_bout
from fera_live.sources.simulator.demo import DEMO_CAMERA
from fera_live.sources.simulator.phrase_scripts import perform_marching_attack
from fera_live.sources.simulator.render import LAMP_REGIONS, render_bout
from tests.support import command
from tests.support.command import run_cli_expecting_error, run_cli_jsonl, wait_until
from tests.support.videos import write_video

CHECKOUT = Path(__file__).parents[1]
LATEST_PYTHON = "python3.15"  # the users' version; some extras keep the development environment on an older one


def run_command(*arguments, cwd):
    completed = subprocess.run(list(map(str, arguments)), cwd=cwd, capture_output=True, text=True, timeout=600)
    assert completed.returncode == 0, completed.stdout + completed.stderr
    return completed.stdout


def get_install_path(environment, path_name):
    script = f"import sysconfig; print(sysconfig.get_path({path_name!r}))"
    python = shutil.which("python", path=environment / ("Scripts" if sys.platform == "win32" else "bin"))
    return Path(run_command(python, "-c", script, cwd=environment).strip())


def list_files(directory):
    return {path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file()}


def build_wheel(source, temp_directory):
    """`build` builds an sdist, and then the wheel from that sdist."""
    run_command(sys.executable, "-m", "build", "--outdir", temp_directory, source, cwd=temp_directory)
    return next(temp_directory.glob("*.whl"))


def create_git_url(source, temp_directory):
    git = "git", "-c", "user.name=test", "-c", "user.email=", "--git-dir", temp_directory / "repository.git"
    run_command(*git, "init", "--bare", cwd=temp_directory)
    for arguments in (("add", "."), ("commit", "--no-gpg-sign", "--message", "A copy")):
        run_command(*git, "--work-tree", source, *arguments, cwd=source)
    return f"git+{(temp_directory / 'repository.git').as_uri()}"


@pytest.fixture(scope="module")
def source_copy(tmp_path_factory):
    """A copy of the checkout without ignored files, since stale build output could hide a packaging omission."""
    copy = tmp_path_factory.mktemp("source")
    names = run_command("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT)
    for name in names.split("\0"):
        if (CHECKOUT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name)
    return copy


@pytest.fixture(
    scope="module",
    params=[
        pytest.param((build_wheel, LATEST_PYTHON), marks=pytest.mark.wheel, id="wheel"),
        pytest.param((create_git_url, sys.executable), marks=pytest.mark.wheel, id="git_url"),
    ],
)
def environment(request, source_copy, find_program, tmp_path_factory):
    build_package, python = request.param
    temp_directory = tmp_path_factory.mktemp("installed")
    environment = temp_directory / "environment"
    run_command(find_program(python), "-m", "venv", "--without-pip", environment, cwd=temp_directory)
    package = build_package(source_copy, temp_directory)
    run_command(
        sys.executable, "-m", "pip", "--python", environment, "install", "--no-compile", package, cwd=temp_directory
    )
    yield environment
    shutil.rmtree(temp_directory)


@pytest.fixture(autouse=True)
def installed_command(environment, monkeypatch, tmp_path):
    monkeypatch.setattr(command, "COMMAND", [str(get_install_path(environment, "scripts") / "fera-live")])
    monkeypatch.chdir(tmp_path)
    # The install used --no-compile, so bytecode caching must be on, or every process would compile again.
    for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(name, raising=False)


def test_install_without_extras_has_no_torch_and_names_extra(environment):
    assert not list(get_install_path(environment, "purelib").glob("torch*"))
    assert "with its `train` extra" in run_cli_expecting_error("train", "moves", "labels.csv", "-o", "ours")


def test_install_contains_all_package_files_and_licences(environment, source_copy):
    packages = get_install_path(environment, "purelib")
    installed = {name for name in list_files(packages / "fera_live") if "__pycache__" not in name}
    assert installed == list_files(source_copy / "fera_live")
    (metadata,) = packages.glob("fera_live-*.dist-info")
    assert {"LICENSE", "NOTICE.md"} <= {path.name for path in metadata.rglob("*")}


def test_analyze_timeline_prints_call(tmp_path):
    timeline = {"left": [], "right": [{"start_s": 0.5, "end_s": 1, "moves": ["lunge", "hit"], "blade": "6"}]}
    lamps = {side: {"state": "on", "time_s": 0.95} for side in timeline}
    (tmp_path / "phrase.json").write_text(json.dumps({"timeline": timeline, "lamps": lamps}))
    (call,) = run_cli_jsonl("analyze", "phrase.json")
    assert call["call"] == "Attack from the right. Point right."
    assert call["explained_by"] == "model"


def test_analyze_video_prints_call(tmp_path):
    bout = simulate_bout(3, [perform_marching_attack])
    (phrase,) = bout.phrases
    frames = render_bout(bout, DEMO_CAMERA, lambda t: not -2.5 < t - phrase.touch.time_s < 0.6)
    images = {frame.t: frame.pixels for frame in frames}
    write_video(tmp_path / "phrase.mp4", list(images), images.get)
    (tmp_path / "lamps.json").write_text(json.dumps(LAMP_REGIONS))
    (call,) = run_cli_jsonl("analyze", "phrase.mp4", "--lamps", "lamps.json", "--confidence", 0)
    assert call["lamps"] == phrase.touch.lamps
    assert call["priority"] == phrase.priority


def test_demo_serves_static_files_and_prints_call(environment, source_copy, start_live_process):
    demo = start_live_process("demo", "--confidence", 0)
    assert Path(demo.process.args[0]).is_relative_to(environment)
    static = source_copy / "fera_live/web/static"
    names = list_files(static)
    assert names
    for name in names:
        status, body, _ = demo.send_request(name)
        assert status == 200, name
        assert body == (static / name).read_bytes()
    status, body, _ = demo.send_request("")
    assert status == 200
    assert body == demo.send_request("bout.html")[1]
    call = wait_until(lambda: demo.calls)[0]
    phrase = simulate_bout(DEMO_SEED).phrases[0]
    assert call["lamps"] == phrase.touch.lamps
    assert call["priority"] == phrase.priority
