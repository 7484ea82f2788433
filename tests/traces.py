"""Searching files for what a purge should have erased."""

import subprocess
import sys

# In a process of its own: to open and close a store would drop this process's SQLite locks on it.
_READ = """
import pathlib, sys
for file in pathlib.Path(sys.argv[1]).rglob("*"):
    if file.is_file():
        sys.stdout.buffer.write(file.read_bytes())
"""


def pictures_of(teacher, label):
    return list(dict(teacher.images(one.id for one in teacher.samples(label))).values())


def found_in(folder, pictures):
    """How many of these JPEGs any file below the folder holds a piece of.

    Two pieces of each one's scan are sought, as the end of a page may cut one.
    """
    content = subprocess.check_output([sys.executable, "-S", "-c", _READ, folder])
    return sum(jpeg[-26:-2] in content or jpeg[-52:-28] in content for jpeg in pictures)
