/* memgovctl follow-pods: keeps a file for each pod of this node, from the API server's watch. */
#include <fcntl.h>

#include "base/file.h"
#include "ctl/cli.h"
#include "ctl/command.h"
#include "host/pod.h"
#include "wire/protocol.h"

static const char help[] =
	"Usage: memgovctl follow-pods\n\n"
	"Tells memgovd the name, labels and probes of each pod on this node. It reads a\n"
	"watch of Kubernetes pods on standard input, until that ends. The DaemonSet runs it.\n\n"
	"Example:\n"
	"  kubectl get --raw \"/api/v1/pods?watch=1&fieldSelector=spec.nodeName=$NODE\" |\n"
	"    memgovctl follow-pods\n";

/* present has the UID of each pod that exists, as a key. */
static int take_event(int dir_fd, json_t *event, json_t *present)
{
	const char *type, *uid, *bad_key, *message = "it is no event of a pod";
	json_t *object = event;
	Pod pod;
	int r;

	if (json_unpack(event, "{s:s s:o}", "type", &type, "object", &object) < 0 ||
	    json_unpack(object, "{s:{s:s}}", "metadata", "uid", &uid) < 0 ||
	    !pod_uid_is_valid(uid) || pod_from_api(object, &pod, &bad_key) < 0) {
		/* The API server's refusals are a Status. */
		json_unpack(object, "{s:s}", "message", &message);
		return cli_error("cannot follow the watch: %s", message);
	}
	if (streq(type, "DELETED")) {
		json_object_del(present, uid);
		unlinkat(dir_fd, uid, 0);
		return EXIT_SUCCESS;
	}
	if (bad_key && !json_object_get(present, uid))
		cli_notice("ignoring the value of %s on %s", bad_key, pod.name);
	r = pod_write(dir_fd, uid, &pod);
	if (r >= 0 && json_object_set(present, uid, json_true()) < 0)
		r = -ENOMEM;
	return r < 0 ? cli_error_errno(r, "cannot record %s", pod.name) : EXIT_SUCCESS;
}

static bool is_present(const char *uid, void *userdata)
{
	return json_object_get(userdata, uid);
}

static bool input_has_more(void)
{
	int c;

	do
		c = getchar();
	while (c == '\n' || c == '\r' || c == ' ');
	return c != EOF && ungetc(c, stdin) != EOF;
}

/*
 * A character or an escape at a time, so that nothing waits for the next event. jansson refuses a
 * NUL, which any of a pod's texts may hold, so that becomes the replacement character.
 */
static size_t read_input(void *buffer, size_t size, void *userdata)
{
	char *text = buffer;
	size_t length = fread(text, 1, 1, stdin);

	if (length == 1 && text[0] == '\\')
		length += fread(text + 1, 1, 1, stdin);
	if (length == 2 && text[1] == 'u')
		length += fread(text + 2, 1, 4, stdin);
	text[length] = '\0';
	if (streq(text, "\\u0000"))
		snprintf(text, size, "\\ufffd");
	return length;
}

static int follow(int dir_fd)
{
	json_auto_t *present = json_object();

	while (input_has_more()) {
		json_error_t error;
		json_auto_t *event =
			json_load_callback(read_input, NULL, JSON_DISABLE_EOF_CHECK, &error);

		if (!event)
			return cli_error("cannot follow the watch: %s", error.text);
		if (take_event(dir_fd, event, present) != EXIT_SUCCESS)
			return EXIT_FAILURE;
	}
	/* A watch begins with every pod there is, so the others went between two watches. */
	if (json_object_size(present) > 0)
		dir_sweep(dir_fd, is_present, present);
	return EXIT_SUCCESS;
}

static int run(int argc, char *argv[])
{
	const char *runtime_dir = runtime_dir_from_environment();
	_cleanup_close_ int runtime_fd = -1, dir_fd = -1;
	int r = cli_parse_simple(argc, argv, help, 0, 0, NULL);

	if (r != CLI_GO_ON)
		return r;
	runtime_fd = open(runtime_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	dir_fd = runtime_fd < 0 ? negative_errno() : dir_ensure_at(runtime_fd, PODS_DIR, 0700);
	if (dir_fd < 0)
		return cli_error_errno(dir_fd, "cannot open %s/" PODS_DIR, runtime_dir);
	return follow(dir_fd);
}

const Command command_follow_pods = { "follow-pods", "tell memgovd of a Kubernetes node's pods",
				      run };
