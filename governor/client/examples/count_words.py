"""Counts the words of large files, reading only as many at once as memory and fairness allow.

    python3 count_words.py /var/log/*.log
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import memgov

# Splitting takes about this many times the size of the text.
EXPANSION = 12

client = memgov.Client()


def count(name: str) -> int:
    path = Path(name)
    with client.permit(size=EXPANSION * path.stat().st_size):
        return len(path.read_bytes().split())


with ThreadPoolExecutor() as pool:
    for file, words in zip(sys.argv[1:], pool.map(count, sys.argv[1:])):
        print(words, file)
