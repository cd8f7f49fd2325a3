# The commands that a newcomer runs. Each installs the Debian packages that it needs.

JOBS ?= $(shell nproc)
PYTHON ?= /usr/bin/python3
RUN_PYTHON = PYTHONPATH=tests $(PYTHON) -m

.PHONY: mutants interfaces bench soak deps test test-kubernetes test-upgrade test-portability lint format demo shell guest-ready

deps: ## install the packages that the build needs; on other distributions, name them
	@tools/install-packages build

# make has a LINT of its own, so only the value 1 counts.
test: ## run every test; SUITES="unit daemon" picks some, and LINT=1 adds the linters
	@tools/install-packages build guest test deb $(if $(filter 1,$(LINT)),lint)
	@$(RUN_PYTHON) runner $(if $(filter 1,$(LINT)),--lint) $(SUITES)

lint: ## run the formatter's check and the linters
	@tools/install-packages build test lint
	@$(RUN_PYTHON) runner lint

format: ## lay out the C sources
	clang-format -i $$(git ls-files --cached --others --exclude-standard '*.[ch]')

interfaces: all ## add new symbols, methods, options, keys and metrics to those that must not change
	@MEMGOV_BUILD=$(B) $(RUN_PYTHON) support.interfaces

guest-ready:
	@tools/install-packages build guest
	@$(MAKE) -s -j$(JOBS) FLAVOUR=release guest-payload

test-kubernetes: guest-ready ## run the manifests on a real kube-apiserver and kubelet, in a guest
	@tests/kubernetes/run

# The commit of the latest release.
FROM ?= e9b5efe

test-upgrade: guest-ready deb ## upgrade from the package of the commit FROM in mid-burst, in a guest
	@rm -rf build/upgrade
	@mkdir -p build/upgrade/source
	@git archive $(FROM) | tar -x -C build/upgrade/source
	@$(MAKE) -s -C build/upgrade/source deb
	@mv build/upgrade/source/build/deb build/upgrade/earlier
	@tests/vm/run --no-make --add=build/deb --add=build/upgrade/earlier test -s tests/guest/upgrade.py

test-portability: ## build with an old glibc, for arm64, and as RPM packages
	@tools/install-packages build guest test portability
	@env -u MAKEFLAGS -u MAKELEVEL $(RUN_PYTHON) pytest tests/portability

BENCH ?= families calls lists history sensing fairness scale costs bursts mixes harm wrong real guard
LOCAL_BENCH = $(filter calls lists history,$(BENCH))
# Their jobs mostly wait, so they run on the counted clock.
COUNTED_BENCH = $(filter bursts mixes harm,$(BENCH))
GUEST_BENCH = $(filter-out families guard $(LOCAL_BENCH) $(COUNTED_BENCH),$(BENCH))
BENCH_GUEST = tests/vm/run --no-make --profile bench --timeout 0 --results build/bench

$(B)/tests/Parse.class: tests/bench/Parse.java $(B)/memgov.jar
	javac --release 17 -Xlint:all -cp $(B)/memgov.jar -d $(@D) $<

bench: guest-ready ## measure beside the peers, in a few hours; BENCH="calls scale" picks some
	@$(if $(LOCAL_BENCH),MEMGOV_BUILD=build/release $(RUN_PYTHON) bench $(LOCAL_BENCH))
	@tools/install-packages test
	@$(MAKE) -s -j$(JOBS) FLAVOUR=release unit-programs build/release/tests/Parse.class
	@$(if $(filter scale,$(BENCH)),build/release/tests/sim/bench-waiters)
	@$(if $(filter families,$(BENCH)),tests/prove all)
	@$(if $(COUNTED_BENCH),$(BENCH_GUEST) --counted exec python3 -m bench $(COUNTED_BENCH))
	@$(if $(GUEST_BENCH),$(BENCH_GUEST) exec python3 -m bench $(GUEST_BENCH))
	@$(if $(filter guard,$(BENCH)),$(BENCH_GUEST) --profile guard --counted exec python3 -m bench.guard)

mutants: ## put faults into the core, and list those that its tests miss; MUTANTS=200 is how many
	@tools/install-packages build test
	@$(MAKE) -s -j$(JOBS) FLAVOUR=release unit-programs
	@$(RUN_PYTHON) runner.mutants --count $(or $(MUTANTS),200)

soak: guest-ready ## 20 minutes of seeded chaos in a guest; MEMGOV_SEED picks the seed
	@MEMGOV_CHAOS_SECONDS=$${MEMGOV_CHAOS_SECONDS:-600} MEMGOV_TEST_SECONDS=1800 \
		tests/vm/run --no-make --timeout 2000 test -s tests/guest/test_chaos_*.py

demo: guest-ready ## in a disposable guest, run a runaway, a burst and a real batch without and with memgov
	@tests/vm/run --no-make exec python3 -m bench.demo

shell: guest-ready ## open a shell in a disposable guest that runs memgov
	@tests/vm/run --no-make shell
