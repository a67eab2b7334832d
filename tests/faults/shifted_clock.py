"""Runs roadwatch with a wall clock that another process can shift: `shifted_clock.py FILE serve ...`.

The file holds the shift in seconds, as one double.
"""

import mmap
import runpy
import struct
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    with Path(sys.argv.pop(1)).open("rb") as file:
        shift = mmap.mmap(file.fileno(), 8, access=mmap.ACCESS_READ)
    true_time = time.time
    time.time = lambda: true_time() + struct.unpack("d", shift[:])[0]
    runpy.run_module("roadwatch", run_name="__main__")
