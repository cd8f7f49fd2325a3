# The Python package is installed with the rest. The Java library needs a JDK, so it is `make java`.

BINDINGS := governor/client/bindings
# Debian's Python looks in dist-packages, and every other in site-packages.
PYTHON_LIB = $(PREFIX)/lib/python$(shell \
	/usr/bin/python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null || echo 3)
ifeq ($(wildcard /etc/debian_version),)
PYTHONDIR ?= $(PYTHON_LIB)/site-packages
else
PYTHONDIR ?= $(if $(filter /usr,$(PREFIX)),/usr/lib/python3,$(PYTHON_LIB))/dist-packages
endif

INSTALL_FILES += $(foreach file,$(wildcard $(BINDINGS)/python/memgov/*.py $(BINDINGS)/python/memgov/py.typed),\
	644:$(file):$(PYTHONDIR)/memgov/)

$(B)/memgov.jar: $(wildcard $(BINDINGS)/java/io/memgov/*.java)
	@rm -rf $(B)/obj/java
	javac --release 17 -Xlint:all $(if $(CI),-Werror) -d $(B)/obj/java $^
	jar --create --file $@ -C $(B)/obj/java io

JAVA_EXAMPLES := $(patsubst governor/client/%.java,$(B)/%.class,$(wildcard governor/client/examples/*.java))

$(JAVA_EXAMPLES): $(B)/%.class: governor/client/%.java $(B)/memgov.jar
	javac --release 17 -Xlint:all $(if $(CI),-Werror) -cp $(B)/memgov.jar -d $(@D) $<

.PHONY: java
java: $(B)/memgov.jar $(JAVA_EXAMPLES) ## build build/release/memgov.jar
