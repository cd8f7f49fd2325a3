/* The built-in sections. policies/default.conf explains each pattern, and a test keeps it equal. */
#include "policy/builtin.h"

const char policy_built_in_text[] =
	"[Governor]\n"
	"[Pool parser]\n"
	"[Pool job]\n"
	"Max=unlimited\n"
	"[Pool build]\n"
	"Max=100%\n"

	"[Group " BUILT_IN_ROOT_GROUP "]\n"
	"Match=/\n"

	"[Group builtin-service]\n"
	"Match=**/*.service\n"

	"[Group builtin-user]\n"
	"Match=user.slice/user-*.slice\n"

	"[Group builtin-container]\n"
	"Match=**/docker-*.scope docker/[0-9a-f][0-9a-f]*\n"
	"Match=**/libpod-[0-9a-f][0-9a-f]*.scope libpod_parent/libpod-[0-9a-f][0-9a-f]*\n"
	"Match=**/nerdctl-*.scope **/cri-containerd-*.scope default/* k8s.io/*\n"
	"Match=**/crio-[0-9a-f][0-9a-f]*\n"
	"Match=machine.slice/machine-*.scope lxc.payload.*\n"

	"[Group builtin-pod]\n"
	"Match=**/*kubepods*-pod*.slice\n"
	"Match=**/kubepods/pod* **/kubepods/burstable/pod* **/kubepods/besteffort/pod*\n"
	"Match=**/*-libpod_pod_*.slice libpod_parent/[0-9a-f][0-9a-f]*\n";
