/* Which group a cgroup falls in, under the built-in policy and under each example. */
#include "core/governor.h"
#include "policy/policy.h"
#include "tests/unit/testing.h"

#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define UID "7c1e0a52_3b7d_4c8e_9f10_aa55aa55aa55"

static void ignore(const Event *event, void *userdata)
{
}

/* The group of path is the part of it before the '|'. Returns that group's rules, without names. */
static GroupRules expect(const char *example, const char *marked, const char *section)
{
	_cleanup_(policy_files_freep) PolicyFiles *files = NULL;
	_cleanup_(problems_clear) Problems problems = { 0 };
	_cleanup_(policy_freep) Policy *policy = NULL;
	_cleanup_(governor_freep) Governor *g = NULL;
	int length = (int)strcspn(marked, "|");
	char path[512], prefix[512];
	Node *node;

	snprintf(path, sizeof(path), "%.*s%s/", length, marked,
		 marked + length + (marked[length] == '|'));
	require(policy_files_read((const char *[]){ example, NULL }, &problems, &files) >= 0);
	require(policy_build(files, NULL, 4, &problems, &policy) >= 0);
	require(governor_new(policy_rules(policy), ignore, NULL, &g) >= 0);
	require(governor_add_node(g, NULL, 1, "/", 1, &node) >= 0);
	for (const char *end = path; (end = strchr(end + 1, '/'));) {
		snprintf(prefix, sizeof(prefix), "%.*s", (int)(end - path), path);
		require(governor_add_node(g, node, node->id + 1, prefix, 1, &node) >= 0);
	}
	path[length > 0 ? length : 1] = '\0';
	assert_string_equal(node->group->node->path, path);
	assert_string_equal(node->group->rules.name, section);
	return node->group->rules;
}

TEST(services_users_and_the_rest)
{
	expect(NULL, "/system.slice/a.service|/payload/b.service", "builtin-service");
	expect(NULL, "/system.slice/system-getty.slice/getty@tty1.service", "builtin-service");
	expect(NULL, "/user.slice/user-1000.slice|/user@1000.service/app.slice/libpod-" ID ".scope",
	       "builtin-user");
	expect(NULL, "|/init.scope", "builtin-root");
}

TEST(containers_under_both_drivers)
{
	static const char *const paths[] = {
		"/system.slice/docker-" ID ".scope|/init.scope",
		"/docker/" ID "|/child",
		"/machine.slice/libpod-" ID ".scope|/container",
		"/libpod_parent/libpod-" ID,
		"/system.slice/nerdctl-" ID ".scope",
		"/default/" ID,
		"/system.slice/cri-containerd-" ID ".scope",
		"/k8s.io/" ID,
		"/system.slice/crio-" ID ".scope",
		"/crio/crio-" ID,
	};

	FOREACH_ARRAY(path, paths, ELEMENTSOF(paths))
		expect(NULL, *path, "builtin-container");
	expect(NULL, "|/machine.slice/libpod-conmon-" ID ".scope", "builtin-root");
}

static const struct {
	const char *path, *section;
	uint32_t weight;
} pods[] = {
	{ "/kubepods.slice/kubepods-pod" UID ".slice|/cri-containerd-" ID ".scope", "guaranteed",
	  4 },
	{ "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" UID ".slice|/crio-" ID
	  ".scope",
	  "burstable", 2 },
	{ "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-pod" UID
	  ".slice|/docker-" ID ".scope",
	  "besteffort", 1 },
	{ "/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-burstable.slice/"
	  "kubelet-kubepods-burstable-pod" UID ".slice|/cri-containerd-" ID ".scope",
	  "burstable", 2 },
	{ "/kubepods/pod" UID "|/" ID, "guaranteed", 4 },
	{ "/kubepods/burstable/pod" UID "|/crio-" ID, "burstable", 2 },
	{ "/kubepods/besteffort/pod" UID "|/" ID, "besteffort", 1 },
};

TEST(pods_of_each_class_under_both_drivers)
{
	FOREACH_ARRAY(pod, pods, ELEMENTSOF(pods)) {
		expect(NULL, pod->path, "builtin-pod");
		assert_int_equal(
			expect("policies/kubernetes-node.conf", pod->path, pod->section).weight,
			pod->weight);
	}
}

TEST(a_node_is_left_to_the_kubelet)
{
	static const char example[] = "policies/kubernetes-node.conf";

	assert_int_equal(expect(NULL, "|", "builtin-root").gate.guard, GUARD_AUTO);
	assert_int_equal(expect(example, "|", "builtin-root").gate.guard, GUARD_NO);
	assert_int_equal(
		expect(example, "/kubelet.slice/kubelet-kubepods.slice", "all-pods").gate.guard,
		GUARD_NO);
}

TEST(the_ci_example)
{
	GroupRules rules =
		expect("policies/ci-host.conf",
		       "/ci.slice/runner-release.service|/docker-" ID ".scope", "release");

	assert_true(rules.weight == 4 && rules.max_permits == 32 &&
		    (rules.enforce & ENFORCE_PAUSE));
	assert_false(expect("policies/ci-host.conf", "/system.slice/ssh.service", "builtin-service")
			     .enforce);
}

TEST(the_ingestion_example)
{
	GroupRules rules =
		expect("policies/ingestion.conf", "/ingest.slice/orders-jvm.service", "ingest-jvm");

	assert_true(rules.stateful && rules.usage_reported);
	assert_false(expect("policies/ingestion.conf", "/ingest.slice/logs.service", "ingest")
			     .usage_reported);
}

TEST(the_batch_example)
{
	assert_false(expect("policies/batch-host.conf", "/batch.slice/urgent-a.service", "urgent")
			     .enforce &
		     ENFORCE_KILL);
	assert_true(expect("policies/batch-host.conf", "/batch.slice/scratch.service", "disposable")
			    .enforce &
		    ENFORCE_KILL);
}

RUN_TESTS(T(services_users_and_the_rest), T(containers_under_both_drivers),
	  T(pods_of_each_class_under_both_drivers), T(a_node_is_left_to_the_kubelet),
	  T(the_ci_example), T(the_ingestion_example), T(the_batch_example))
