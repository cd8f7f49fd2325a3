# memgov. Each file in mk/ adds one area's rules; `make help` lists the targets.

VERSION := 0.2.0

# release, or asan (with UBSan), tsan or fuzz for the tests. Each builds in a folder of its own.
FLAVOUR ?= release
B := build/$(FLAVOUR)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:

include mk/compile.mk
include $(filter-out mk/compile.mk,$(sort $(wildcard mk/*.mk)))

.PHONY: all clean help

all: ## build the daemon, the tool and the library

clean: ## remove everything built
	rm -rf build

help: ## show this list
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1\t\2/p' $(MAKEFILE_LIST) | sort | expand -t 18
