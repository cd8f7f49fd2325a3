# memgovd, with its BPF programs and its interface descriptions built in.

CLANG ?= clang
BPFTOOL ?= $(firstword $(wildcard /usr/sbin/bpftool) bpftool)
BPF_FLAGS = -target bpf -mcpu=v3 -O2 -g -I. -idirafter /usr/include/$(shell $(CC) -print-multiarch)

build/gen/%.bpf.o: bpf/%.bpf.c bpf/%.h
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -Wall -Wextra $(if $(CI),-Werror) -fdebug-prefix-map=$(CURDIR)=. -c -o $@.debug $<
	$(BPFTOOL) gen object $@ $@.debug

build/gen/%.skel.h: build/gen/%.bpf.o
	$(BPFTOOL) gen skeleton $< name $*_bpf >$@

# One initialiser for each interface: its name, and its description as a string.
build/gen/interfaces.inc: $(sort $(wildcard governor/wire/*.varlink))
	@mkdir -p $(@D)
	@for file in $^; do \
		echo "{ \"$$(basename $$file .varlink)\","; \
		sed 's/[\\"?]/\\&/g; s/.*/"&\\n"/' $$file; \
		echo '},'; \
	done >$@

generated: build/gen/tripwire.skel.h build/gen/victims.skel.h build/gen/interfaces.inc
$(B)/obj/governor/host/tripwire.o: build/gen/tripwire.skel.h
$(B)/obj/governor/host/victims.o: build/gen/victims.skel.h
$(B)/obj/governor/daemon/serve/introspection.o: build/gen/interfaces.inc

$(B)/memgovd: $(call objects,governor/daemon) $(call layers,recording policy host wire core base)
	$(LINK) $(call libs,libsystemd libbpf jansson sqlite3) -ldl

all: $(B)/memgovd
