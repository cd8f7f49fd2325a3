# make install and make uninstall. Other files add to two lists:
#   INSTALL_FILES += MODE:SOURCE:DESTINATION    the source is made if there is a rule for it
#   INSTALL_LINKS += TARGET:DESTINATION
# A destination that ends in a slash is a folder.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
SBINDIR ?= $(PREFIX)/sbin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
UNITDIR ?= $(PREFIX)/lib/systemd/system

INSTALL_FILES += 755:$(B)/memgovd:$(SBINDIR)/ 755:$(B)/memgovctl:$(BINDIR)/
INSTALL_FILES += 644:$(B)/memgovd.service:$(UNITDIR)/
INSTALL_FILES += $(foreach unit,$(wildcard units/*.socket),644:$(unit):$(UNITDIR)/)
INSTALL_FILES += 644:units/memory-pressure.conf:$(DATADIR)/memgov/ 755:units/replace-0.1:$(DATADIR)/memgov/
INSTALL_FILES += $(foreach policy,$(wildcard policies/*.conf),644:$(policy):$(DATADIR)/memgov/policies/)

# Always written, since PREFIX may differ from the last time.
$(B)/memgovd.service: units/memgovd.service.in FORCE
	@mkdir -p $(@D)
	@rm -f $@
	@sed 's|@BINDIR@|$(BINDIR)|g; s|@SBINDIR@|$(SBINDIR)|g' $< >$@

# $(call field,N,ENTRY), and the path that an entry's second and third fields come to.
field = $(word $(1),$(subst :, ,$(2)))
installed = '$(DESTDIR)$(call field,3,$(1))$(if $(filter %/,$(1)),$(notdir $(call field,2,$(1))))'

define install_file
install -D -m $(call field,1,$(1)) $(call field,2,$(1)) $(call installed,$(1))

endef

define install_link
ln -sfn $(call field,1,$(1)) $(call installed,link:$(1))

endef

# Tells the running system, unless this is a staged or a private installation.
define refresh_system
@if [ -z '$(DESTDIR)' ] && [ "$$(id -u)" = 0 ]; then \
	/sbin/ldconfig && if [ -d /run/systemd/system ]; then systemctl daemon-reload; fi; \
fi
endef

.PHONY: install uninstall FORCE
.SECONDEXPANSION:

install: $$(foreach entry,$$(INSTALL_FILES),$$(call field,2,$$(entry))) ## install under PREFIX (/usr/local), and DESTDIR if set
	$(foreach entry,$(INSTALL_FILES),$(call install_file,$(entry)))
	$(foreach entry,$(INSTALL_LINKS),$(call install_link,$(entry)))
	$(refresh_system)

uninstall: ## remove what install put there; policy in /etc and learned sizes stay
	rm -f $(foreach entry,$(INSTALL_FILES) $(UNINSTALL_ALSO) $(INSTALL_LINKS:%=link:%),$(call installed,$(entry)))
	$(refresh_system)
