# libmemgov. The version script decides what it exports.

SONAME := libmemgov.so.1

$(B)/$(SONAME): $(call objects,governor/client) $(call layers,wire base) governor/client/libmemgov.sym
	$(LINK) -shared -Wl,-soname,$(SONAME),--version-script=governor/client/libmemgov.sym \
		$(call libs,jansson)
	@ln -sf $(SONAME) $(B)/libmemgov.so

$(B)/memgov.pc: governor/client/memgov.pc.in FORCE
	@mkdir -p $(@D)
	@rm -f $@
	@sed 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|; s|@VERSION@|$(VERSION)|' $< >$@

EXAMPLES := $(patsubst governor/client/%.c,$(B)/%,$(wildcard governor/client/examples/*.c))

$(EXAMPLES): $(B)/%: $(B)/obj/governor/client/%.o $(B)/$(SONAME)
	@mkdir -p $(@D)
	$(LINK) -L$(B) -lmemgov -Wl,-rpath,'$$ORIGIN/..'

all: $(B)/$(SONAME)
test-programs: $(EXAMPLES)

INSTALL_FILES += 644:$(B)/$(SONAME):$(LIBDIR)/ 644:$(B)/memgov.pc:$(LIBDIR)/pkgconfig/
INSTALL_FILES += 644:governor/client/include/memgov.h:$(INCLUDEDIR)/
INSTALL_LINKS += $(SONAME):$(LIBDIR)/libmemgov.so
