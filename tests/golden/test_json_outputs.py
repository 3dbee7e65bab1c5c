"""The documented JSON outputs keep every field of release 6e8a264, with its type. Values may change."""

import json
from collections import defaultdict

import pytest

from tests.golden.commands import LIVE_COMMANDS, OFFLINE_COMMANDS, run_json_command, write_club_store
from tests.support.command import invoke_cli

NULLABLE_FIELDS = {"lm_lean", "kappa"}
# Whether these lists are empty depends on the models. Every list is filled by `analyze-timeline` or `moves`.
OPTIONAL_LISTS = dict.fromkeys(("analyze-video", "analyze-track", "run"), ("$[].trace[]", "$[].moves.right[]"))


def collect_types(value, path="$", types=None):
    """Map each JSON path, with list indices omitted, to the types found there."""
    types = defaultdict(set) if types is None else types
    types[path].add(type(value))
    if isinstance(value, dict):
        for key, child in value.items():
            collect_types(child, f"{path}.{key}", types)
    elif isinstance(value, list):
        for child in value:
            collect_types(child, f"{path}[]", types)
    return types


def find_incompatible_paths(actual, expected, optional_prefixes=()):
    actual_types = collect_types(actual)

    def is_compatible(path, allowed_types):
        if path not in actual_types:
            return any(path.startswith(prefix) and prefix not in actual_types for prefix in optional_prefixes)
        if path.rpartition(".")[2] in NULLABLE_FIELDS:
            allowed_types |= {type(None)}
        return actual_types[path] <= allowed_types | ({int} if float in allowed_types else set())

    return [path for path, types in collect_types(expected).items() if not is_compatible(path, types)]


@pytest.mark.parametrize(
    ("actual", "paths"),
    [
        ({"id": 2, "moves": [{"start_s": 1}], "added": True}, []),
        ({"id": "2", "moves": [{"start_s": None}]}, ["$.id", "$.moves[].start_s"]),
        ({"id": 2.0, "moves": [{"begin_s": 1.0}]}, ["$.id", "$.moves[].start_s"]),
    ],
)
def test_schema_check_changed_field_is_reported(actual, paths):
    assert find_incompatible_paths(actual, {"id": 1, "moves": [{"start_s": 0.5}]}) == paths


def assert_keeps_released_fields(actual, golden, name):
    expected = json.loads((golden / f"expected/{name}.json").read_text())
    assert find_incompatible_paths(actual, expected, OPTIONAL_LISTS.get(name, ())) == []


@pytest.mark.parametrize("name", OFFLINE_COMMANDS)
def test_json_output_offline_command_keeps_released_fields(golden, name, monkeypatch):
    if name == "learn":
        write_club_store(golden / "club")
    monkeypatch.chdir(golden)
    completed = invoke_cli(*OFFLINE_COMMANDS[name].split())
    assert completed.returncode == 0, completed.stderr
    assert_keeps_released_fields([json.loads(line) for line in completed.stdout.splitlines()], golden, name)


@pytest.mark.e2e
@pytest.mark.parametrize("name", LIVE_COMMANDS)
def test_json_output_live_command_keeps_released_fields(golden, name):
    assert_keeps_released_fields(run_json_command(LIVE_COMMANDS[name], golden), golden, name)
