"""Checks the Markdown files against the repository and the CLI."""

import re
import shlex
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from typer.main import get_command

from fera_live.cli import app

ROOT = Path(__file__).parents[1]
SOURCE_DIRECTORIES = ("fera_live", "tests", "docs", "engines", "calibration", "benchmarks", ".ci")
PAGES = sorted([*ROOT.glob("*.md"), *(page for name in SOURCE_DIRECTORIES for page in (ROOT / name).rglob("*.md"))])
COMMAND_REFERENCE = ROOT / "docs/club/commands.md"
REPOSITORY_PATH = re.compile(rf"(?<![\w./-])(?:{'|'.join(map(re.escape, SOURCE_DIRECTORIES))})/[\w./*-]*")
FLAG = re.compile(r"(?<!\S)--?[a-z][\w-]*")
UNIVERSAL_FLAGS = {"--help", "--verbose"}  # accepted by every command

for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


@cache
def parse_page(page):
    """Return the page's block tokens, each followed by its inline tokens."""
    blocks = MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def list_anchors(page):
    """Return the anchors that GitHub generates for the page's headings."""
    tokens = parse_page(page)
    headings = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def list_links(page):
    """Return the (path, anchor) of each relative link and image."""
    targets = [token.attrGet("href") or token.attrGet("src") for token in parse_page(page)]
    urls = [urlsplit(target) for target in targets if target]
    return [
        ((page.parent / unquote(url.path)).resolve() if url.path else page, unquote(url.fragment))
        for url in urls
        if not url.scheme
    ]


def list_code_lines(page):
    """Return each inline code span, and each line of a code block."""
    code = [token.content for token in parse_page(page) if token.type in ("code_inline", "fence")]
    return [line for content in code for line in content.splitlines()]


def list_table_rows(page):
    """Return each table row as a list of its cells' Markdown source."""
    rows, tokens = [], parse_page(page)
    for index, token in enumerate(tokens):
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "td_open":
            rows[-1].append(tokens[index + 1].content)
    return [row for row in rows if row]


def walk_commands(command, name="fera-live"):
    yield name, command
    for subcommand_name, subcommand in getattr(command, "commands", {}).items():
        yield from walk_commands(subcommand, f"{name} {subcommand_name}")


def list_flags(command):
    return {flag for option in command.params for flag in (*option.opts, *option.secondary_opts) if flag[0] == "-"}


COMMANDS = dict(walk_commands(get_command(app)))
LEAF_COMMANDS = {name: command for name, command in COMMANDS.items() if not hasattr(command, "commands")}


def find_unknown_arguments(command_line):
    """Return the subcommands and flags in `command_line` that the CLI does not have."""
    name, *arguments = shlex.split(command_line, comments=True)
    unknown = []
    for argument in arguments:
        if FLAG.match(argument):
            if argument not in list_flags(COMMANDS[name]) | UNIVERSAL_FLAGS:
                unknown.append(argument)
        elif f"{name} {argument}" in COMMANDS:
            name = f"{name} {argument}"
        elif name not in LEAF_COMMANDS:
            unknown.append(argument)
    return unknown


@for_each_page
def test_relative_links_resolve(page):
    broken = [
        (path, anchor)
        for path, anchor in list_links(page)
        if not path.exists() or (anchor and anchor not in list_anchors(path))
    ]
    assert broken == []


@for_each_page
def test_quoted_repository_paths_exist(page):
    paths = [path for line in list_code_lines(page) for path in REPOSITORY_PATH.findall(line)]
    assert [path for path in paths if not any(ROOT.glob(path))] == []


@for_each_page
def test_quoted_python_modules_exist(page):
    pattern = r"(?:python -m|from) ((?:fera_live|engines|calibration|benchmarks)\.[\w.]+)"
    paths = [ROOT / name.replace(".", "/") for line in list_code_lines(page) for name in re.findall(pattern, line)]
    assert [path for path in paths if not (path.is_dir() or path.with_suffix(".py").is_file())] == []


@for_each_page
def test_quoted_commands_exist(page):
    subcommands = {name.split()[1] for name in COMMANDS if " " in name}
    for line in list_code_lines(page):
        # Prose often leaves out the program's name, as in `analyze --save`.
        if line.partition(" ")[0] in subcommands:
            line = f"fera-live {line}"
        if line.startswith("fera-live "):
            assert find_unknown_arguments(line) == [], line


@pytest.mark.parametrize("page", sorted((ROOT / "docs/club").glob("*.md")), ids=lambda page: page.name)
def test_flags_quoted_without_command_exist(page):
    quoted = {flag for line in list_code_lines(page) if line.startswith("--") for flag in FLAG.findall(line)}
    assert quoted - UNIVERSAL_FLAGS.union(*map(list_flags, COMMANDS.values())) == set()


def test_find_unknown_arguments_reports_bad_subcommand_and_flag():
    assert find_unknown_arguments("fera-live models download") == ["download"]
    assert find_unknown_arguments("fera-live track bout.mp4 -o out.npz --jsonl  # --comment") == ["--jsonl"]


@pytest.mark.parametrize("name", LEAF_COMMANDS)
def test_command_reference_lists_command(name):
    assert any(f"{line} ".startswith(f"{name} ") for line in list_code_lines(COMMAND_REFERENCE))


def test_command_reference_lists_global_flags():
    documented = {flag for line in list_code_lines(COMMAND_REFERENCE) for flag in FLAG.findall(line)}
    assert list_flags(COMMANDS["fera-live"]) - documented == set()


def test_command_reference_option_table_matches_cli():
    documented = {
        (f"fera-live {name}", flag)
        for option_cell, command_cell, *_ in list_table_rows(COMMAND_REFERENCE)
        if option_cell.startswith("`--")
        for flag in FLAG.findall(option_cell.replace("`", " "))
        for name in re.findall(r"`(.+?)`", command_cell)
    }
    assert documented == {(name, flag) for name, command in LEAF_COMMANDS.items() for flag in list_flags(command)}


def test_readme_links_every_manual_page():
    linked = {path for path, _ in list_links(ROOT / "README.md")}
    assert {page.resolve() for page in (ROOT / "docs").rglob("*.md")} - linked == set()


@pytest.mark.parametrize("name", ["extending.md", "simulator.md"])
def test_python_example_runs(name):
    [example] = [token.content for token in parse_page(ROOT / "docs/development" / name) if token.info == "python"]
    exec(example, {"__name__": "example"})
