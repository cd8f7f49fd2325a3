# The cmocka programs: one for each tests/{unit,sim}/test-*.c. The other sources in those folders
# are helpers that any of them may use, but for bench-*.c, the simulator's benchmarks.

UNIT_SOURCES := $(wildcard tests/unit/*.c tests/sim/*.c)
UNIT_MAINS := $(wildcard tests/unit/test-*.c tests/sim/test-*.c)
UNIT_PROGRAMS := $(UNIT_MAINS:%.c=$(B)/%)
SIM_BENCH_MAINS := $(wildcard tests/sim/bench-*.c)
SIM_BENCHES := $(SIM_BENCH_MAINS:%.c=$(B)/%)

$(call layers,test-helpers): $(B)/obj/governor/daemon/guard/choice.o
$(call layers,test-helpers): $(patsubst %.c,$(B)/obj/%.o,$(filter-out $(UNIT_MAINS) $(SIM_BENCH_MAINS),$(UNIT_SOURCES)))

$(UNIT_PROGRAMS) $(SIM_BENCHES): $(B)/%: $(B)/obj/%.o $(call layers,test-helpers recording policy host wire core base)
	@mkdir -p $(@D)
	$(LINK) $(call libs,cmocka jansson libsystemd libbpf) -lm

$(B)/tests/sim/test-advice: $(B)/obj/governor/daemon/history/query/advice.o

.PHONY: unit-programs
unit-programs: $(UNIT_PROGRAMS) $(SIM_BENCHES)
