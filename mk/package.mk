# Manual pages, completion, monitoring files and packages.

MAN_PAGES := $(patsubst docs/man/%.scd,build/man/%,$(wildcard docs/man/*.scd))

build/man/%: docs/man/%.scd
	@mkdir -p $(@D)
	scdoc <$< >$@

all: $(MAN_PAGES)

INSTALL_FILES += $(foreach page,$(MAN_PAGES),644:$(page):$(MANDIR)/man$(subst .,,$(suffix $(page)))/)
INSTALL_FILES += 644:units/memgovctl.bash:$(DATADIR)/bash-completion/completions/memgovctl
INSTALL_FILES += 644:units/prometheus/alerts.yml:$(DATADIR)/memgov/ 644:units/prometheus/dashboard.json:$(DATADIR)/memgov/

.PHONY: deb rpm

SOURCE_FILES := Makefile CHANGELOG.md README.md bpf docs governor mk policies units

# In a copy, since dpkg-buildpackage cleans the tree and writes beside it.
deb: ## build Debian packages in build/deb
	@tools/install-packages build deb
	@rm -rf build/deb
	@mkdir -p build/deb/source
	@cp -R $(SOURCE_FILES) debian build/deb/source
	@cd build/deb/source && env -u MAKEFLAGS -u MAKELEVEL PATH=/usr/sbin:/usr/bin \
		dpkg-buildpackage --build=binary --no-sign >../log 2>&1 || { cat ../log; exit 1; }
	@rm -rf build/deb/source
	@ls build/deb/*.deb

# --nodeps, since on Debian rpm knows nothing of what is installed.
rpm: ## build RPM packages in build/rpm
	@rm -rf build/rpm
	@mkdir -p build/rpm/work/SOURCES
	@tar -czf build/rpm/work/SOURCES/memgov-$(VERSION).tar.gz \
		--transform='s|^|memgov-$(VERSION)/|S' $(SOURCE_FILES)
	@env -u MAKEFLAGS -u MAKELEVEL rpmbuild -bb --nodeps --define '_topdir $(CURDIR)/build/rpm/work' \
		rpm/memgov.spec >build/rpm/log 2>&1 || { cat build/rpm/log; exit 1; }
	@mv build/rpm/work/RPMS/*/*.rpm build/rpm
	@rm -rf build/rpm/work
	@ls build/rpm/*.rpm
