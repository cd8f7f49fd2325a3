/* Knowing containers, pods and their runtimes' processes. */
#include <sys/wait.h>
#include <unistd.h>

#include "base/macro.h"
#include "base/units.h"
#include "host/activity.h"
#include "host/pod.h"
#include "host/program.h"
#include "tests/unit/testing.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define UID "0a1b2c3d-0000-4000-8000-0123456789ab"

TEST(containers_and_pods_are_known_under_both_drivers)
{
	static const struct {
		const char *path;
		ContainerKind kind;
		const char *id;
	} cases[] = {
		{ "/machine.slice/libpod-" ID ".scope", CONTAINER_PODMAN, ID },
		{ "/libpod_parent/libpod-" ID, CONTAINER_PODMAN, ID },
		{ "/system.slice/web.service/libpod-payload-" ID, CONTAINER_PODMAN, ID },
		{ "/system.slice/docker-" ID ".scope", CONTAINER_DOCKER, ID },
		{ "/docker/" ID, CONTAINER_DOCKER, ID },
		{ "/kubepods/pod" UID "/crio-" ID, CONTAINER_OTHER, ID },
		{ "/kubepods/burstable/pod" UID, CONTAINER_POD, UID },
		{ "/kubepods.slice/kubepods-pod0a1b2c3d_0000_4000_8000_0123456789ab.slice",
		  CONTAINER_POD, UID },
		{ "/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod" UID ".slice",
		  CONTAINER_POD, UID },
		{ "/machine.slice/libpod-conmon-" ID ".scope", CONTAINER_NONE, "" },
		{ "/machine.slice/libpod-" ID ".scope/container", CONTAINER_NONE, "" },
		{ "/system.slice/" ID ".service", CONTAINER_NONE, "" },
		{ "/system.slice/docker-" ID "0.scope", CONTAINER_NONE, "" },
		{ "/libpod_parent/" ID, CONTAINER_NONE, "" },
		{ "/kubepods.slice/kubepods-burstable.slice", CONTAINER_NONE, "" },
		{ "/other/pod" UID, CONTAINER_NONE, "" },
		{ "/", CONTAINER_NONE, "" },
	};

	FOREACH_ARRAY(one, cases, ELEMENTSOF(cases)) {
		ContainerId id = container_id_parse(one->path);

		assert_int_equal(id.kind, one->kind);
		assert_string_equal(id.text, one->id);
	}
}

#define RUNNING(text) (&(Program){ .executed = true, .length = sizeof(text), .words = { text } })

TEST(launchers_are_told_from_the_programs_that_they_start)
{
	assert_true(program_is_launcher(RUNNING("/usr/sbin/runc\0init")));
	assert_true(program_is_launcher(RUNNING("/usr/lib/systemd/systemd-executor\0--x")));
	assert_true(program_is_launcher(RUNNING("(backup)")));
	assert_false(program_is_launcher(RUNNING("terraform\0init")));
	assert_false(program_is_launcher(RUNNING("runc")));
}

TEST(a_fork_has_not_executed)
{
	pid_t child = fork();
	Program program;

	if (child == 0)
		_exit(EXIT_SUCCESS);
	assert_int_equal(program_read(child, &program), 0);
	assert_false(program.executed);
	waitpid(child, NULL, 0);
	assert_int_equal(program_read(getpid(), &program), 0);
	assert_false(program_is_launcher(&program));
}

static Pod parse(const char *metadata, const char *spec, const char **ret_bad_key)
{
	json_auto_t *object = json_pack("{s:o s:o}", "metadata", json_loads(metadata, 0, NULL),
					"spec", json_loads(spec, 0, NULL));
	Pod pod;

	require(pod_from_api(object, &pod, ret_bad_key) == 0);
	return pod;
}

TEST(a_pod_asks_by_label_or_annotation)
{
	const char *bad_key;
	Pod pod = parse("{\"namespace\":\"etl\",\"name\":\"k8s-load-29012345-3-x7k2p\","
			"\"generateName\":\"k8s-load-29012345-3-\","
			"\"labels\":{\"memgov.io/admit\":\"True\"},"
			"\"annotations\":{\"memgov.io/size\":\"512Mi\"}}",
			"{\"containers\":[{}]}", &bad_key);

	assert_string_equal(pod.name, "etl/k8s-load-29012345-3-x7k2p");
	assert_string_equal(pod.family, "etl/k8s-load");
	assert_int_equal(pod.admit, POD_ADMIT_YES);
	assert_int_equal(pod.size_bytes, 512 * MIB);
	assert_false(pod.probed);
	assert_null(bad_key);

	pod = parse(
		"{\"namespace\":\"a\",\"name\":\"b\",\"annotations\":{\"memgov.io/admit\":\"?\"}}",
		"{\"initContainers\":[{},{\"startupProbe\":{}}]}", &bad_key);
	assert_int_equal(pod.admit, POD_ADMIT_BY_POLICY);
	assert_string_equal(bad_key, POD_ADMIT_KEY);
	assert_true(pod.probed);
}

TEST(a_deadline_exempts_a_pod_unless_it_asks_to_wait)
{
	static const char spec[] = "{\"activeDeadlineSeconds\":60}";
	static const char silent[] = "{\"namespace\":\"a\",\"name\":\"b\"}";
	static const char asking[] =
		"{\"namespace\":\"a\",\"name\":\"b\",\"labels\":{\"memgov.io/admit\":\"yes\"}}";
	const char *bad_key;

	assert_true(parse(silent, spec, &bad_key).probed);
	assert_false(parse(asking, spec, &bad_key).probed);
}

TEST(a_process_belongs_to_its_user_and_to_root)
{
	assert_true(process_belongs_to(getpid(), getuid()));
	assert_true(process_belongs_to(getpid(), 0));
	assert_false(process_belongs_to(getpid(), getuid() + 1));
}

RUN_TESTS(T(containers_and_pods_are_known_under_both_drivers),
	  T(launchers_are_told_from_the_programs_that_they_start), T(a_fork_has_not_executed),
	  T(a_pod_asks_by_label_or_annotation), T(a_deadline_exempts_a_pod_unless_it_asks_to_wait),
	  T(a_process_belongs_to_its_user_and_to_root))
