"""A search of commits on a system that has no built-in build."""

import subprocess
import sys

from models import PRINTS_SPEED

AS_ON_MACOS = """
from ort_common import system
system.NAME = "macOS"
from ort_bisect.cli import app, main
system.IS_LINUX = False
main()
"""


def test_it_says_so_first_and_ends_with_the_likeliest_commits(product, history):
    history.add("fast")
    history.release("1.20.1")
    commits = history.add("fast", "slow")
    history.release("1.21.0")
    arguments = ["run", "1.20.1", "1.21.0", "--no-remedies", "--repo", history.folder, "--python=3.10", *PRINTS_SPEED]
    command = [sys.executable, "-c", AS_ON_MACOS, *arguments]
    done = subprocess.run(command, cwd=product.folder, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr
    assert "ends with the likeliest commits, since building commits on macOS needs --build-command" in done.stderr
    assert all(commit[:10] in done.stdout for commit in commits), done.stdout
