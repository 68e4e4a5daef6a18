"""Tell whether a folder is safe from other users, for files that can make warpmath run code."""

import contextlib
import grp
import os
import pwd
import stat
from pathlib import Path


def exposed(home: Path) -> Path | None:
    """The first folder down to `home` whose entries another user can replace, if there is one.

    `home` must have no links in it. Missing folders are made, and are private.
    """
    trusted = {os.geteuid(), 0, os.stat("/").st_uid}  # In a container, root may have another id.
    for folder in (*reversed(home.parents), home):
        if not os.path.lexists(folder):
            folder.mkdir(stat.S_IRWXU, exist_ok=True)
        status = folder.lstat()
        is_shared = status.st_mode & stat.S_IWOTH or (
            status.st_mode & stat.S_IWGRP and not _is_own_group(folder, status.st_gid)
        )
        # In a sticky folder, such as /tmp, only its owner can replace an entry.
        if status.st_uid not in trusted or (is_shared and not status.st_mode & stat.S_ISVTX):
            return folder
    return None


def _is_own_group(folder: Path, number: int) -> bool:
    """Many systems give each user a group of their own name, and let it write to their folders."""
    with contextlib.suppress(OSError, AttributeError):  # Only Linux has this call.
        if "system.posix_acl_access" in os.listxattr(folder):  # The group's bits then cover others.
            return False
    with contextlib.suppress(KeyError):
        user, group = pwd.getpwuid(os.geteuid()), grp.getgrgid(number)
        is_namesake = number == user.pw_gid != 0 and group.gr_name == user.pw_name
        return is_namesake and {*group.gr_mem} <= {user.pw_name}
    return False
