# Compiler flags, and one static archive for each layer of governor/.

PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
LDFLAGS ?= -Wl,-z,relro,-z,now

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla -Wwrite-strings -Wpointer-arith \
	-Wstrict-prototypes -Wmissing-prototypes -Wold-style-definition -Wimplicit-fallthrough \
	-Wno-unused-parameter $(if $(CI),-Werror)

FLAVOUR_FLAGS_asan := -O1 -U_FORTIFY_SOURCE -fno-omit-frame-pointer \
	-fsanitize=address,undefined -fno-sanitize-recover=all
FLAVOUR_FLAGS_fuzz := $(FLAVOUR_FLAGS_asan) -fsanitize=fuzzer-no-link
FLAVOUR_FLAGS_tsan := -O1 -U_FORTIFY_SOURCE -fsanitize=thread

ALL_CPPFLAGS = -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DMEMGOV_VERSION='"$(VERSION)"' \
	-Igovernor -Igovernor/client/include -I. -isystem build/gen $(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 -fPIC -pthread $(WARNINGS) $(CFLAGS) $(FLAVOUR_FLAGS_$(FLAVOUR))
LINK = $(CC) $(ALL_CFLAGS) $(LDFLAGS) -Wl,--as-needed -o $@ $(filter %.o %.a,$^)

# $(call objects,DIR): the objects of the sources in DIR and its folders.
objects = $(patsubst %.c,$(B)/obj/%.o,\
	$(filter-out $(1)/examples/%,$(sort $(wildcard $(1)/*.c $(1)/*/*.c $(1)/*/*/*.c))))
# $(call layers,NAMES): their archives. Name a layer before those it includes.
layers = $(foreach name,$(1),$(B)/obj/$(name).a)
# $(call libs,PACKAGES): their linker flags.
libs = $(shell $(PKG_CONFIG) --libs $(1))

$(B)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MD -MP -c -o $@ $<

$(foreach name,base core policy recording host wire client,\
	$(eval $(call layers,$(name)): $(call objects,governor/$(name))))

$(B)/obj/%.a:
	@mkdir -p $(@D)
	@rm -f $@
	$(AR) qcs $@ $^

# Writes whatever the sources include from build/gen.
.PHONY: generated
generated:

-include $(shell find $(B)/obj -name '*.d' 2>/dev/null)
