"""The docs' commands, workloads and code are held against the product."""

import glob
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from models import REGRESSIONS
from ort_bisect.cli.app import app
from ort_harness import workload_file

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
NEED_ONLY_A_STORE = ("import", "percentiles", "sql", "diff", "list", "report", "bundle")


def blocks(language):
    return [block for text in PAGES.values() for block in re.findall(rf"```{language}\n(.*?)```", text, re.S)]


def commands(text):
    lines = re.findall(r"^(?: {4})?ort-bisect ([a-z]+(?: .*)?)$", text.replace("\\\n", ""), re.M)
    lines += re.findall(r"`ort-bisect (compare .*?)`", text)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.parametrize(
    "words", [w for text in PAGES.values() for w in commands(text) if w[0] != "import"], ids=" ".join
)
def test_a_command_parses(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for word in words:
        if word.endswith(".patch"):
            Path(word).touch()
    assert app.commands[words[0]].make_context(words[0], words[1:]).params


def test_the_commands_that_need_only_a_store_run(product):
    (product.folder / "tests").symlink_to(ROOT / "tests")
    pages = [PAGES[ROOT / "docs" / f"{name}.md"] for name in ("store", "findings", "sharing")]
    for words in (words for text in pages for words in commands(text) if words[0] in NEED_ONLY_A_STORE):
        product(*(each for word in words for each in sorted(glob.glob(word, root_dir=product.folder)) or [word]))  # noqa: PTH207
    assert product.json("list", "--db", "theirs.db")["profiles"]


@pytest.mark.parametrize("block", blocks("toml"))
def test_a_workload_is_valid(block):
    workload = workload_file.validate(tomllib.loads(block), "docs")
    assert workload.stages or workload.command


def test_the_python_example_runs(product):
    shutil.copy(REGRESSIONS / "maxpool_ceil.onnx", product.folder / "model.onnx")
    (code,) = blocks("python")
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=product.folder, text=True)
    assert printed.startswith("range ['1.21.0']")
    assert "output-changed" in printed


def test_every_option_and_workload_key_is_documented():
    options = {name for command in ("run", "compare") for each in app.commands[command].params for name in each.opts}
    assert not [o for o in options if o.startswith("-") and f"`{o}`" not in PAGES[ROOT / "docs" / "reference.md"]]
    tables = workload_file.Table.__subclasses__()
    keys = {field.alias or name for table in tables for name, field in table.model_fields.items()}
    assert not [key for key in keys if not re.search(rf"`{key}[`.]", PAGES[ROOT / "docs" / "workloads.md"])]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / file).resolve() if file else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.M)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
