/* One list, for adopt and for Admit=. */
#include "host/unit.h"

#include <fnmatch.h>

#include "base/macro.h"

#define HEX_8 "[0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f][0-9a-f]"

static const char *const plumbing[] = {
	"memgovd.service",
	"init.scope",
	"dbus.service",
	"dbus-broker.service",
	"polkit.service",
	"systemd-journald*.service",
	"systemd-logind.service",
	"systemd-networkd.service",
	"systemd-oomd.service",
	"systemd-resolved.service",
	"systemd-udevd.service",

	"user@*.service",
	"user-runtime-dir@*.service",
	"session-*.scope",
	"getty@*.service",
	"serial-getty@*.service",
	"ssh.service",
	"sshd.service",
	"ssh@*.service",
	"sshd@*.service",

	"containerd.service",
	"crio.service",
	"docker.service",
	"kubelet.service",
	"podman.service",
	"podman-*.scope",
	"rootless-netns-*.scope",
	"*-conmon-*.scope",
	/* podman's health checks, which are named by the container's id. */
	HEX_8 HEX_8 HEX_8 HEX_8 "*.service",
};

bool unit_is_plumbing(const char *name)
{
	FOREACH_ARRAY(pattern, plumbing, ELEMENTSOF(plumbing))
		if (fnmatch(*pattern, name, 0) == 0)
			return true;
	return false;
}
