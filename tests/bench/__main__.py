"""`make bench`. calls, lists and history run here with a private daemon, and the rest in the guest."""

import importlib
import sys

for name in sys.argv[1:]:
    importlib.import_module(f"bench.{name}").main()
