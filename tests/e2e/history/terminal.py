"""Runs a program in a terminal. The arguments are the program, then pairs of what to wait for and what to type."""

import fcntl
import os
import pty
import select
import struct
import sys
import termios

PATIENCE = 120

child, terminal = pty.fork()
if child == 0:
    os.execvp("sh", ["sh", "-c", "exec " + sys.argv[1]])
fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 200, 0, 0))
try:
    for expected, keys in zip(sys.argv[2::2], sys.argv[3::2]):
        screen = b""
        while expected.encode() not in screen:
            if not select.select([terminal], [], [], PATIENCE)[0] or len(screen) > 200_000:
                sys.exit(f"{expected!r} never came in {screen[-3000:]!r}")
            screen += os.read(terminal, 65536)
        os.write(terminal, keys.encode())
finally:
    os.kill(child, 9)
