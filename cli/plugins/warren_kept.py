"""The inputs of failed decisions, as scenarios for `warren test`."""

import os
import shlex
import shutil
import stat
from pathlib import Path
from typing import List

MOST_KEPT = 20


def keep(inputs: Path, arguments: List[str], reason: str, place: Path) -> None:
    """Copies a decision's folder to `place`, and forgets the oldest of those beside it."""
    make_private(place.parent)
    command = " ".join(shlex.quote(word) for word in ["warren", "solve", *arguments])
    comment = " ".join(reason.split())
    (inputs / "scenario.txt").write_bytes(f"# {comment}\n{command}\n".encode())
    shutil.rmtree(str(place), ignore_errors=True)
    try:
        shutil.copytree(str(inputs), str(place))
    except OSError:
        shutil.rmtree(str(place), ignore_errors=True)
        raise
    forget_oldest(place.parent)


def make_private(folder: Path) -> None:
    """Makes a folder, or checks that no other user could have put it there or can change it."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.lstat()
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or is_shared:
        raise OSError(f"{folder} is not a folder that only this user can write")


def forget_oldest(folder: Path) -> None:
    scripts = sorted(folder.glob("fluxjob-*/scenario.txt"), key=lambda path: path.stat().st_mtime)
    for script in scripts[:-MOST_KEPT]:
        shutil.rmtree(str(script.parent))
