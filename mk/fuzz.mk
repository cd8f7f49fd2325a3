# libFuzzer targets: make FLAVOUR=fuzz CC=clang fuzzers

FUZZERS := $(patsubst %.c,$(B)/%,$(wildcard tests/fuzz/fuzz-*.c))

$(call layers,daemon): $(filter-out %/main.o,$(call objects,governor/daemon)) $(B)/obj/tests/fuzz/harness.o

$(B)/tests/fuzz/fuzz-names: $(B)/obj/governor/ctl/jobs/command-name.o $(B)/obj/governor/ctl/past/timestamp.o

$(FUZZERS): $(B)/%: $(B)/obj/%.o $(call layers,daemon recording policy host wire core base)
	@mkdir -p $(@D)
	$(LINK) -fsanitize=fuzzer $(call libs,libsystemd libbpf jansson sqlite3) -ldl

.PHONY: fuzzers
fuzzers: $(FUZZERS)
