"""The docs' commands, workloads and code are held against the product."""

import glob
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from itertools import takewhile
from pathlib import Path
from unittest.mock import patch

import click
import pytest
from markdown_it import MarkdownIt

from models import REGRESSIONS
from ort_bisect.cli.app import app
from ort_harness.workload import file_keys as workload_file
from stored_run import store_run

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
NEED_ONLY_A_STORE = ("import", "percentiles", "sql", "diff", "list", "report", "bundle")
OPTIONS_OF_OTHER_PROGRAMS = {"--help"}


def blocks(language):
    return [block for text in PAGES.values() for block in re.findall(rf"```{language}\n(.*?)```", text, re.S)]


def commands(code):
    """Without a prompt or variables before them, or a pipe after them."""
    lines = re.findall(r"^ *(?:\$ |run: )?(?:[A-Z_]+=\S+ )*ort-bisect (.+)$", code.replace("\\\n", ""), re.M)
    return [list(takewhile("|".__ne__, shlex.split(line, comments=True))) for line in lines]


def code_of(page):
    return "".join(token.content for token in MarkdownIt().parse(page) if token.tag == "code")


def parse(words):
    """Raises as the command line would, but runs nothing and needs no file."""
    command, rest = app, list(words)
    with patch.object(click.Path, "convert", lambda _, value, *__: Path(value)):
        while isinstance(command, click.Group):
            context = command.make_context("", rest)
            first = next((at for at, word in enumerate(rest) if not word.startswith("-")), None)
            if first is None:
                return
            _, command, rest = command.resolve_command(context, rest[first:])
        command.make_context("", rest)


def all_commands(group=app):
    for command in group.commands.values():
        yield from (command, *(all_commands(command) if isinstance(command, click.Group) else ()))


CODE = [*map(code_of, PAGES.values()), *(command.help or "" for command in (app, *all_commands()))]
CODE.append((ROOT / "examples" / "upgrade-check.yml").read_text("utf-8"))


@pytest.mark.parametrize("words", [words for code in CODE for words in commands(code)], ids=" ".join)
def test_a_command_parses(words):
    parse(words)


@pytest.mark.parametrize(
    "line", ["cache purge", "cache --every", "cache prune --older", "bisect a b", "run a b --fast"]
)
def test_an_unknown_subcommand_or_option_is_noticed(line):
    (words,) = commands(f"ort-bisect {line}")
    with pytest.raises(click.UsageError):
        parse(words)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_commands_and_options_that_the_text_names_exist(page):
    ours = {name for command in all_commands() for each in command.params for name in each.opts}
    assert set(re.findall(r"`(--[a-z][a-z-]+)[` ]", PAGES[page])) <= ours | OPTIONS_OF_OTHER_PROGRAMS
    assert set(re.findall(r"`ort-bisect ([a-z]+)", PAGES[page])) <= app.commands.keys()
    targets = re.findall(r"(?m)^([a-z][a-z -]+):", (ROOT / "Makefile").read_text("utf-8"))
    assert set(re.findall(r"(?m)(?:^|`)make ([a-z-]+)(?= [A-Z]|`|$)", PAGES[page])) <= {*" ".join(targets).split()}


def test_the_commands_that_need_only_a_store_run(product):
    (product.folder / "tests").symlink_to(ROOT / "tests")
    store_run(product.folder / "ort-bisect.db", product.folder)
    pages = [PAGES[ROOT / "docs" / f"{name}.md"] for name in ("store", "findings", "sharing")]
    for words in (words for text in pages for words in commands(code_of(text)) if words[0] in NEED_ONLY_A_STORE):
        product(*(each for word in words for each in sorted(glob.glob(word, root_dir=product.folder)) or [word]))  # noqa: PTH207
    assert product.json("list", "--db", "theirs.db")["profiles"]


@pytest.mark.parametrize("block", blocks("toml"))
def test_a_workload_is_valid(block):
    workload = workload_file.validate(tomllib.loads(block), "docs")
    assert workload.stages or workload.command


@pytest.mark.wheels
def test_the_python_example_runs(product):
    shutil.copy(REGRESSIONS / "maxpool_ceil.onnx", product.folder / "model.onnx")
    (code,) = [block for block in blocks("python") if "ort_bisect" in block and "api.run(" in block]
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=product.folder, text=True)
    assert printed.startswith("range ['1.21.0']")
    assert "output-changed" in printed


def test_every_option_and_workload_key_is_documented():
    options = {name for command in all_commands() for each in command.params for name in each.opts}
    assert not [o for o in options if o.startswith("-") and not re.search(rf"{o}\b", "".join(PAGES.values()))]
    tables = workload_file.KeyTable.__subclasses__()
    keys = {field.alias or name for table in tables for name, field in table.model_fields.items()}
    assert not [key for key in keys if not re.search(rf"`{key}[`.]", PAGES[ROOT / "docs" / "workloads.md"])]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / file).resolve() if file else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.M)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
