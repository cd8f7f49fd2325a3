# The commands that a newcomer runs. Each installs the Debian packages that it needs.

JOBS ?= $(shell nproc)
PYTHON ?= /usr/bin/python3
RUN_PYTHON = PYTHONPATH=tests $(PYTHON) -m

.PHONY: deps test test-kubernetes lint format demo shell guest-ready

deps: ## install the packages that the build needs
	@tools/install-packages build

test: ## run every test; SUITES="unit daemon" picks some, and LINT=1 adds the linters
	@tools/install-packages build guest test deb $(if $(LINT),lint)
	@$(RUN_PYTHON) runner $(if $(LINT),--lint) $(SUITES)

lint: ## run the formatter's check and the linters
	@tools/install-packages build test lint
	@$(RUN_PYTHON) runner lint

format: ## lay out the C sources
	clang-format -i $$(git ls-files --cached --others --exclude-standard '*.[ch]')

guest-ready:
	@tools/install-packages build guest
	@$(MAKE) -s -j$(JOBS) FLAVOUR=release guest-payload

test-kubernetes: guest-ready ## run the manifests on a real kube-apiserver and kubelet, in a guest
	@tests/kubernetes/run

demo: guest-ready ## in a disposable guest, run a burst of jobs without and with memgov
	@tests/vm/run --no-make exec python3 -m bench.demo

shell: guest-ready ## open a shell in a disposable guest that runs memgov
	@tests/vm/run --no-make shell
