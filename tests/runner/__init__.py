"""What `make test` runs: builds, runs each suite, and adds up the results."""
