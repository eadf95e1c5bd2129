"""Run the manual's examples: blocks fenced as ``sh`` or ``python``, page by page, in order.

Blocks fenced as ``console`` or ``py`` take minutes, or need a network or the reader's own files.
Of those, the commands and flags must still exist.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from wmprobe.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, *languages):
    found = re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text(encoding="utf-8"), re.M | re.S)
    return [(language, code) for language, code in found if language in languages]


def name(page):
    return page.name


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh", "python")], ids=name)
def test_examples_run(page, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shell = "\n".join(code for _, code in blocks(page, "sh"))
    python = "\n".join(code for _, code in blocks(page, "python"))
    (tmp_path / "example.py").write_text(python, encoding="utf-8")
    for command in (["bash", "-euo", "pipefail", "-c", shell], [sys.executable, "example.py"]):
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_commands_flags_and_links_exist(page):
    for _, code in blocks(page, "console", "sh"):
        for line in re.findall(r"^(?:\$ )? *wmprobe ([^|>&;\n]*)", code.replace("\\\n", " "), re.M):
            command, words = typer.main.get_command(app), shlex.split(line, comments=True)
            while hasattr(command, "commands") and not words[0].startswith("-"):
                command = command.commands[words.pop(0)]
            known = {flag for p in command.params for flag in (*p.opts, *p.secondary_opts)}
            assert {w.split("=")[0] for w in words if w.startswith("--")} <= known | {"--help"}, (
                line
            )
    text = page.read_text(encoding="utf-8")
    for link, anchor in re.findall(r'(?:\]\(|src=")([^)#:"\s]*)(?:#([^)]*))?[)"]', text):
        target = page.parent / link if link else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), f"{link}#{anchor}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
