# Manual pages, completion, monitoring files and Debian packages.

MAN_PAGES := $(patsubst docs/man/%.scd,build/man/%,$(wildcard docs/man/*.scd))

build/man/%: docs/man/%.scd
	@mkdir -p $(@D)
	scdoc <$< >$@

all: $(MAN_PAGES)

INSTALL_FILES += $(foreach page,$(MAN_PAGES),644:$(page):$(MANDIR)/man$(subst .,,$(suffix $(page)))/)
INSTALL_FILES += 644:units/memgovctl.bash:$(DATADIR)/bash-completion/completions/memgovctl
INSTALL_FILES += 644:units/prometheus/alerts.yml:$(DATADIR)/memgov/ 644:units/prometheus/dashboard.json:$(DATADIR)/memgov/

.PHONY: deb

# In a copy, since dpkg-buildpackage cleans the tree and writes beside it.
deb: ## build Debian packages in build/deb
	@tools/install-packages build deb
	@rm -rf build/deb
	@mkdir -p build/deb/source
	@cp -R Makefile README.md bpf debian docs governor mk policies units build/deb/source
	@cd build/deb/source && env -u MAKEFLAGS -u MAKELEVEL PATH=/usr/sbin:/usr/bin \
		dpkg-buildpackage --build=binary --no-sign >../log 2>&1 || { cat ../log; exit 1; }
	@rm -rf build/deb/source
	@ls build/deb/*.deb
