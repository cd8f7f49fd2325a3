# What runs in the disposable guest (tests/vm).

.PHONY: guest-payload

# The guest gets the checkout, build/release, and build/stage copied over its root.
guest-payload: all test-programs
	@rm -rf build/stage
	@$(MAKE) -s install DESTDIR=$(CURDIR)/build/stage PREFIX=/usr
