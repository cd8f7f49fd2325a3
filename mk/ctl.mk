# memgovctl

$(B)/memgovctl: $(call objects,governor/ctl) $(call layers,client policy host wire core base)
	$(LINK) $(call libs,jansson inih)

all: $(B)/memgovctl
