/* libmicrohttpd without threads: its epoll descriptor and its timeout are sources of our loop. */
#include "daemon/observe/http.h"

#include <microhttpd.h>
#include <netdb.h>
#include <netinet/in.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/load.h"

/* It brings TLS libraries with it, which take a third of the memory of a daemon at rest. */
#define LIBRARY "libmicrohttpd.so.12"
#define MHD(name) LOAD(RTLD_DEFAULT, MHD_##name)

/* With a scrape's own state, these bound the endpoint's memory at under 1 MiB. */
#define CLIENTS_MAX 8
#define CLIENT_BUFFER_BYTES 16384
#define CLIENT_LIFETIME_USEC (30 * USEC_PER_SEC)

/* Nobody vouches for these clients, so workloads and operators go first. */
#define PRIORITY_HTTP 10

typedef struct Client {
	int fd;
	usec_t connected_at;
	List in_endpoint;
} Client;

struct HttpEndpoint {
	Manager *manager;
	const Counters *counters;
	struct MHD_Daemon *server;
	sd_event_source *source, *timer;
	List clients; /* oldest first */
	unsigned n_clients;
	bool busy;
};

typedef struct Body {
	Scrape *scrape;
	const char *rest;
	size_t rest_length;
} Body;

static ssize_t body_read(void *userdata, uint64_t position, char *buffer, size_t size)
{
	Body *body = userdata;

	if (body->rest_length == 0) {
		ssize_t length = scrape_next(body->scrape, &body->rest);

		if (length <= 0)
			return length < 0 ? MHD_CONTENT_READER_END_WITH_ERROR
					  : MHD_CONTENT_READER_END_OF_STREAM;
		body->rest_length = (size_t)length;
	}
	size = min_u64(size, body->rest_length);
	memcpy(buffer, body->rest, size);
	body->rest += size;
	body->rest_length -= size;
	return (ssize_t)size;
}

static void body_free(void *userdata)
{
	Body *body = userdata;

	if (body)
		scrape_free(body->scrape);
	free(body);
}

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status,
			       struct MHD_Response *response)
{
	enum MHD_Result result;

	if (!response)
		return MHD_NO;
	MHD(add_response_header)
	(response, MHD_HTTP_HEADER_CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8");
	MHD(add_response_header)(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
	MHD(add_response_header)(response, MHD_HTTP_HEADER_CONNECTION, "close");
	result = MHD(queue_response)(connection, status, response);
	MHD(destroy_response)(response);
	return result;
}

static enum MHD_Result respond_text(struct MHD_Connection *connection, unsigned status,
				    const char *text)
{
	return respond(connection, status,
		       MHD(create_response_from_buffer)(strlen(text), (void *)text,
							MHD_RESPMEM_PERSISTENT));
}

static enum MHD_Result respond_metrics(HttpEndpoint *endpoint, struct MHD_Connection *connection)
{
	Body *body = calloc(1, sizeof(*body));
	struct MHD_Response *response = NULL;

	if (body && scrape_new(endpoint->manager, endpoint->counters, &body->scrape) >= 0)
		response = MHD(create_response_from_callback)(MHD_SIZE_UNKNOWN, CLIENT_BUFFER_BYTES,
							      body_read, body, body_free);
	if (response)
		return respond(connection, MHD_HTTP_OK, response);
	body_free(body);
	return respond_text(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "Out of memory.\n");
}

static enum MHD_Result on_request(void *userdata, struct MHD_Connection *connection,
				  const char *url, const char *method, const char *version,
				  const char *upload, size_t *upload_size, void **request_state)
{
	if (!streq(method, MHD_HTTP_METHOD_GET) && !streq(method, MHD_HTTP_METHOD_HEAD))
		return respond_text(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Use GET.\n");
	if (!streq(url, "/metrics"))
		return respond_text(connection, MHD_HTTP_NOT_FOUND, "memgov serves /metrics.\n");
	return respond_metrics(userdata, connection);
}

/* The library sees the end of the stream, and cleans up as if the client had left. */
static void client_evict(HttpEndpoint *endpoint, Client *client)
{
	if (!list_is_linked(&client->in_endpoint))
		return;
	shutdown(client->fd, SHUT_RDWR);
	list_remove(&client->in_endpoint);
	endpoint->n_clients--;
}

static void on_connection(void *userdata, struct MHD_Connection *connection, void **state,
			  enum MHD_ConnectionNotificationCode code)
{
	HttpEndpoint *endpoint = userdata;
	Client *client = *state;

	if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
		if (client && list_is_linked(&client->in_endpoint)) {
			list_remove(&client->in_endpoint);
			endpoint->n_clients--;
		}
		free(client);
		return;
	}

	/* The oldest makes way, so that idle connections cannot lock Prometheus out. */
	if (endpoint->n_clients >= CLIENTS_MAX)
		client_evict(endpoint, LIST_FIRST_ITEM(&endpoint->clients, Client, in_endpoint));
	client = *state = calloc(1, sizeof(*client));
	if (!client)
		return;
	client->fd =
		MHD(get_connection_info)(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
	client->connected_at = clock_now();
	list_append(&endpoint->clients, &client->in_endpoint);
	endpoint->n_clients++;
}

void endpoint_tick(HttpEndpoint *endpoint)
{
	LIST_FOREACH(Client, client, &endpoint->clients, in_endpoint)
		if (clock_now() - client->connected_at > CLIENT_LIFETIME_USEC)
			client_evict(endpoint, client);
}

bool endpoint_is_busy(const HttpEndpoint *endpoint)
{
	return endpoint->busy;
}

static int on_timer(sd_event_source *source, uint64_t usec, void *userdata)
{
	HttpEndpoint *endpoint = userdata;
	MHD_UNSIGNED_LONG_LONG msec;
	usec_t when = USEC_INFINITY;

	endpoint->busy = true;
	MHD(run)(endpoint->server);
	endpoint->busy = false;
	if (MHD(get_timeout)(endpoint->server, &msec) == MHD_YES)
		when = add_sat(clock_now(), mul_div(msec, USEC_PER_MSEC, 1));
	if (manager_set_timer(endpoint->manager, &endpoint->timer, when, on_timer, endpoint) >= 0 &&
	    endpoint->timer)
		sd_event_source_set_priority(endpoint->timer, PRIORITY_HTTP);
	return 0;
}

static int on_io(sd_event_source *source, int fd, uint32_t events, void *userdata)
{
	return on_timer(source, 0, userdata);
}

DEFINE_CLEANUP(struct addrinfo *, freeaddrinfo)

/* The policy has made text into IPV4:PORT or [IPV6]:PORT. */
static int listen_on(const char *text)
{
	const struct addrinfo numeric = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
					  .ai_socktype = SOCK_STREAM };
	_cleanup_(freeaddrinfop) struct addrinfo *address = NULL;
	const char *port = strrchr(text, ':');
	int bracketed = *text == '[', on = 1;
	_cleanup_close_ int fd = -1;
	char host[INET6_ADDRSTRLEN];

	snprintf(host, sizeof(host), "%.*s", (int)(port - text) - 2 * bracketed, text + bracketed);
	if (getaddrinfo(host, port + 1, &numeric, &address) != 0)
		return -EINVAL;
	fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
	    bind(fd, address->ai_addr, address->ai_addrlen) < 0 || listen(fd, 64) < 0)
		return negative_errno();
	return TAKE_FD(fd);
}

DEFINE_CLEANUP(HttpEndpoint *, endpoint_free)

int endpoint_new(Manager *m, const Counters *counters, const char *address, HttpEndpoint **ret)
{
	_cleanup_(endpoint_freep) HttpEndpoint *endpoint = calloc(1, sizeof(*endpoint));
	int fd, r;

	if (!endpoint)
		return -ENOMEM;
	if (!dlopen(LIBRARY, RTLD_NOW | RTLD_GLOBAL))
		return -ELIBACC;
	*endpoint = (HttpEndpoint){ .manager = m, .counters = counters };
	fd = listen_on(address);
	if (fd < 0)
		return fd;

	/* The library owns fd from here on. Its limit leaves room for clients on their way out. */
	/* clang-format off */
	endpoint->server = MHD(start_daemon)(MHD_USE_EPOLL, 0, NULL, NULL, on_request, endpoint,
		MHD_OPTION_LISTEN_SOCKET, fd,
		MHD_OPTION_NOTIFY_CONNECTION, on_connection, endpoint,
		MHD_OPTION_CONNECTION_LIMIT, 2U * CLIENTS_MAX,
		MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CLIENT_BUFFER_BYTES,
		MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)(CLIENT_LIFETIME_USEC / USEC_PER_SEC),
		MHD_OPTION_END);
	/* clang-format on */
	if (!endpoint->server)
		return negative_errno();

	fd = MHD(get_daemon_info)(endpoint->server, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
	r = sd_event_add_io(m->event, &endpoint->source, fd, EPOLLIN, on_io, endpoint);
	if (r >= 0)
		r = sd_event_source_set_priority(endpoint->source, PRIORITY_HTTP);
	if (r < 0)
		return r;
	*ret = TAKE_PTR(endpoint);
	return 0;
}

void endpoint_free(HttpEndpoint *endpoint)
{
	if (!endpoint)
		return;
	sd_event_source_disable_unref(endpoint->source);
	sd_event_source_disable_unref(endpoint->timer);
	if (endpoint->server)
		MHD(stop_daemon)(endpoint->server);
	free(endpoint);
}
