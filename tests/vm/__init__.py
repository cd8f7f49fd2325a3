"""Disposable Debian guests, for whatever needs a real kernel and systemd."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class GuestError(Exception):
    """The guest could not be built or run, as opposed to a command failing inside it."""
