"""Runs a command in a network namespace that has only loopback."""

import os
import shutil
import socket
import struct
import subprocess
import sys

SET_FLAGS, UP = 0x8914, 1


def isolated():
    """What to put before the command, or None where the system does not allow it."""
    if not shutil.which("unshare"):
        return None
    prefix = ["unshare", "-n" if os.geteuid() == 0 else "-rn", sys.executable, __file__]
    return None if subprocess.run([*prefix, "true"], capture_output=True).returncode else prefix


def is_isolated():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


if __name__ == "__main__":
    import fcntl

    with socket.socket() as handle:
        fcntl.ioctl(handle, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    os.execvp(sys.argv[1], sys.argv[1:])
