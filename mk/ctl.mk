# memgovctl

CTL_STATIC_ONLY := $(B)/obj/governor/ctl/static.o
CTL_PARTS := $(filter-out $(CTL_STATIC_ONLY),$(call objects,governor/ctl)) \
	$(call layers,client recording policy host wire core base)
CTL_PACKAGES := jansson ncursesw

$(B)/memgovctl: $(CTL_PARTS)
	$(LINK) $(call libs,$(CTL_PACKAGES)) -ldl

all: $(B)/memgovctl

# Not part of `all`, since not every distribution has the static libraries.
$(B)/memgovctl-static: $(CTL_STATIC_ONLY) $(CTL_PARTS)
	$(LINK) -static-pie -Wl,--wrap=dlopen,--wrap=dlerror,--gc-sections \
		$(call libs,--static $(CTL_PACKAGES))

.PHONY: static install-static
static: $(B)/memgovctl-static ## build a memgovctl for images, which needs no other file

install-static: static ## install it as PREFIX/bin/memgovctl-static
	$(call install_file,755:$(B)/memgovctl-static:$(BINDIR)/)

UNINSTALL_ALSO += 755:$(B)/memgovctl-static:$(BINDIR)/
