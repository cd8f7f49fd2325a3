/* The shared handle: its memory, and the slot that is mapped beside it. */
#include "client/client.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "wire/protocol.h"

#define CONNECT_TIMEOUT_USEC (30 * USEC_PER_SEC)
#define LABEL_LENGTH_MAX 255

_Static_assert(sizeof(memgov) <= 4096, "the handle must fit in the page before the slot");

static size_t page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

int memgov_new(const char *runtime_dir, memgov **ret)
{
	memgov *client;
	char *pages;

	if (!runtime_dir)
		runtime_dir = runtime_dir_from_environment();
	if (strlen(runtime_dir) + sizeof("/" PUBLIC_SOCKET) > sizeof(client->endpoint.runtime_dir))
		return -ENAMETOOLONG;
	pages = mmap(NULL, 2 * page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		     0);
	if (pages == MAP_FAILED)
		return negative_errno();

	client = (memgov *)(pages + page_size()) - 1;
	*client = (memgov){
		.endpoint.connect_timeout_usec = CONNECT_TIMEOUT_USEC,
		.endpoint.idle.lock = PTHREAD_MUTEX_INITIALIZER,
		.slot_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	snprintf(client->endpoint.runtime_dir, sizeof(client->endpoint.runtime_dir), "%s",
		 runtime_dir);
	channel_init(&client->slot_channel, &client->endpoint);
	/* A stand-in that sends the first check to ask for the real slot. */
	atomic_init(&client_slot(client)->gate, SLOT_RETIRED);
	*ret = client;
	return 0;
}

void memgov_free(memgov *client)
{
	if (!client)
		return;
	channel_done(&client->slot_channel);
	idle_done(&client->endpoint.idle);
	pthread_mutex_destroy(&client->slot_lock);
	munmap((char *)client_slot(client) - page_size(), 2 * page_size());
}

void memgov_set_connect_timeout(memgov *client, uint64_t timeout_usec)
{
	client->endpoint.connect_timeout_usec = timeout_usec;
}

int client_map_slot(memgov *client, int fd)
{
	struct stat status;
	Slot *slot;
	int r = 0;

	if (fstat(fd, &status) < 0)
		return negative_errno();
	if (!S_ISREG(status.st_mode) || status.st_size < (off_t)sizeof(Slot))
		return -EPROTO;
	slot = mmap(NULL, page_size(), PROT_READ, MAP_SHARED, fd, 0);
	if (slot == MAP_FAILED)
		return negative_errno();
	if (slot->magic != SLOT_MAGIC || slot->version < SLOT_VERSION)
		r = -EPROTO;
	else if (mremap(slot, page_size(), page_size(), MREMAP_MAYMOVE | MREMAP_FIXED,
			client_slot(client)) == MAP_FAILED)
		r = negative_errno();
	if (r < 0)
		munmap(slot, page_size());
	return r;
}

void client_unmap_slot(memgov *client)
{
	Slot *slot =
		mmap(NULL, page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (slot == MAP_FAILED)
		return;
	atomic_init(&slot->gate, SLOT_RETIRED);
	atomic_init(&slot->trims, atomic_load(&client_slot(client)->trims));
	if (mremap(slot, page_size(), page_size(), MREMAP_MAYMOVE | MREMAP_FIXED,
		   client_slot(client)) == MAP_FAILED)
		munmap(slot, page_size());
}

int client_open_public(const memgov *client, const char *name, int flags)
{
	char path[sizeof(client->endpoint.runtime_dir) + NAME_MAX];
	int fd;

	if (!name || strstr(name, "..") ||
	    (size_t)snprintf(path, sizeof(path), "%s/" PUBLIC_DIR "/%s",
			     client->endpoint.runtime_dir, name) >= sizeof(path))
		return -EPROTO;
	fd = open(path, flags | O_CLOEXEC | O_NOCTTY | O_NOFOLLOW | O_NONBLOCK);
	return fd < 0 ? negative_errno() : fd;
}

int parameters_set_label(json_t *parameters, const char *key, const char *label)
{
	char printable[LABEL_LENGTH_MAX + 1];

	if (!label) {
		json_object_del(parameters, key);
		return 0;
	}
	if (text_escape_into(printable, sizeof(printable), label) >= sizeof(printable))
		return -ENAMETOOLONG;
	return json_object_set_new(parameters, key, json_string(printable)) < 0 ? -ENOMEM : 0;
}
