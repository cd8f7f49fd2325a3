# Programs that the tests and benchmarks run: one for each tests/programs/*.c. Each takes what it
# uses from the layers, libmemgov's included.

TEST_PROGRAMS := $(patsubst %.c,$(B)/%,$(wildcard tests/programs/*.c))

$(TEST_PROGRAMS): $(B)/%: $(B)/obj/%.o $(call layers,client policy host wire core base)
	@mkdir -p $(@D)
	$(LINK) $(call libs,jansson libsystemd libbpf) -lm

.PHONY: test-programs
test-programs: $(TEST_PROGRAMS)

# Never sanitized, and never fortified: it defines functions of libc.
$(B)/tests/faults.so: tests/preload/faults.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) -std=gnu11 -O1 -g -fPIC -shared $(WARNINGS) -o $@ $<

test-programs: $(B)/tests/faults.so

$(B)/tests/programs/%.class: tests/programs/%.java
	javac --release 17 -Xlint:all $(if $(CI),-Werror) -d $(@D) $<

# A package is built from a copy that has no tests.
java: $(patsubst %.java,$(B)/%.class,$(wildcard tests/programs/*.java))
