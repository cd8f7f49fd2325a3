"""What the daemon, guest and benchmark suites share."""
