"""The #include lines of src/ keep to the table of folders in docs/architecture.md."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FOLDERS = sorted(path.name for path in (ROOT / "src").iterdir() if path.is_dir())
# Public headers that declare the API of a folder. The others hold plain data, which any folder may use.
OWNERS = {"kiln/engine.h": "engine", "kiln/doctor.h": "doctor", "kiln/verify.h": "engine", "kiln/c_api.h": "library"}
OWNERS |= {"kiln/pipeline.h": "pipeline", "kiln/tracker.h": "track", "kiln/tensorrt.h": "compat"}
OWNERS |= {"kiln/detector.h": "vision", "kiln/classifier.h": "vision"}


def allowed_uses():
    """For each folder: itself, those that its row names, and what they use."""
    page = (ROOT / "docs/architecture.md").read_text()
    uses = {}
    for folders, named in re.findall(r"^\| (`\w+/`[^|]*)\|.*\|([^|]*)\|$", page, re.MULTILINE):
        # A row may name only rows above it, so there can be no cycle.
        direct = list(uses) if "all of the above" in named else re.findall(r"`(\w+)`", named)
        reached = set().union(*(uses[name] for name in direct))
        uses |= {folder: reached | {folder} for folder in re.findall(r"`(\w+)/`", folders)}
    return uses


def test_the_table_has_every_folder():
    assert sorted(allowed_uses()) == FOLDERS


def test_the_runtime_does_not_know_the_doctor():
    assert "doctor" not in allowed_uses()["engine"] | allowed_uses()["vision"]


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_includes_only_what_its_row_allows(folder):
    forbidden = set(FOLDERS) - allowed_uses()[folder]
    breaches = [
        f"{path.relative_to(ROOT)} includes {header}"
        for path in (ROOT / "src" / folder).rglob("*.*")
        for header in re.findall(r'^\s*#\s*include ["<](.+?)[">]', path.read_text(), re.MULTILINE)
        if OWNERS.get(header, header.split("/")[0]) in forbidden
    ]
    assert not breaches
