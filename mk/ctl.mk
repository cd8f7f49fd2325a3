# memgovctl

$(B)/memgovctl: $(call objects,governor/ctl) $(call layers,client recording policy host wire core base)
	$(LINK) $(call libs,jansson inih ncursesw)

all: $(B)/memgovctl
