/* Buffering, framing and the checks that come before a message is parsed. */
#include "wire/stream.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/file.h"
#include "wire/protocol.h"

#define READ_CHUNK 8192

static size_t buffer_length(const StreamBuffer *buffer)
{
	return buffer->end - buffer->start;
}

static void buffer_consume(StreamBuffer *buffer, size_t length)
{
	buffer->start += length;
	if (buffer->start == buffer->end) {
		free(buffer->data);
		*buffer = (StreamBuffer){ 0 };
	}
}

static int buffer_append(StreamBuffer *buffer, const char *data, size_t length)
{
	if (length == 0)
		return 0;
	if (length > buffer->capacity - buffer->end) {
		size_t kept = buffer_length(buffer), capacity = max_u64(2 * (kept + length), 512);
		char *larger = malloc(capacity);

		if (!larger)
			return -ENOMEM;
		if (kept > 0)
			memcpy(larger, buffer->data + buffer->start, kept);
		free(buffer->data);
		*buffer = (StreamBuffer){ .data = larger, .end = kept, .capacity = capacity };
	}
	memcpy(buffer->data + buffer->end, data, length);
	buffer->end += length;
	return 0;
}

void stream_init(Stream *stream, int fd, size_t message_max)
{
	*stream = (Stream){ .fd = fd, .message_max = message_max };
}

int stream_connect(Stream *stream, const char *dir, const char *name, size_t message_max)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	_cleanup_close_ int fd = -1;

	if ((size_t)snprintf(address.sun_path, sizeof(address.sun_path), "%s/%s", dir, name) >=
	    sizeof(address.sun_path))
		return -ENAMETOOLONG;
	fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return negative_errno();
	stream_init(stream, TAKE_FD(fd), message_max);
	return 0;
}

void stream_close(Stream *stream)
{
	closep(&stream->fd);
	free(stream->in.data);
	free(stream->out.data);
	stream_init(stream, -1, stream->message_max);
}

/* jansson recurses for each level and allows 2048, too many for a caller with a small stack. */
static bool nests_too_deep(const char *text, size_t length)
{
	bool in_string = false;
	int depth = 0;

	for (size_t i = 0; i < length && depth <= CALL_DEPTH_MAX; i++) {
		if (text[i] == '"')
			in_string = !in_string;
		else if (in_string)
			i += text[i] == '\\';
		else if (text[i] == '{' || text[i] == '[')
			depth++;
		else if (text[i] == '}' || text[i] == ']')
			depth--;
	}
	return depth > CALL_DEPTH_MAX;
}

int message_parse(const char *text, size_t length, json_t **ret)
{
	_cleanup_json_ json_t *message = NULL;

	if (nests_too_deep(text, length))
		return -EMSGSIZE;
	message = json_loadb(text, length, JSON_REJECT_DUPLICATES, NULL);
	if (!json_is_object(message))
		return -EBADMSG;
	*ret = TAKE_PTR(message);
	return 0;
}

/* The length of the first whole message in the input, or -EAGAIN. */
static ssize_t find_message(Stream *stream)
{
	size_t length = buffer_length(&stream->in);

	if (stream->scanned < length) {
		const char *text = stream->in.data + stream->in.start;

		stream->scanned += strnlen(text + stream->scanned, length - stream->scanned);
	}
	if (stream->scanned > stream->message_max)
		return -EMSGSIZE;
	return stream->scanned < length ? (ssize_t)stream->scanned : -EAGAIN;
}

int stream_receive(Stream *stream, json_t **ret)
{
	ssize_t length;
	int r;

	while ((length = find_message(stream)) == -EAGAIN) {
		char chunk[READ_CHUNK];
		ssize_t n = recv(stream->fd, chunk, sizeof(chunk), MSG_DONTWAIT);

		if (n < 0)
			return errno == EAGAIN ? 0 : negative_errno();
		if (n == 0)
			return -ECONNRESET;
		r = buffer_append(&stream->in, chunk, (size_t)n);
		if (r < 0)
			return r;
	}
	if (length < 0)
		return (int)length;

	r = message_parse(stream->in.data + stream->in.start, (size_t)length, ret);
	buffer_consume(&stream->in, (size_t)length + 1);
	stream->scanned = 0;
	return r < 0 ? r : 1;
}

bool stream_has_input(const Stream *stream)
{
	return stream->scanned < buffer_length(&stream->in);
}

bool stream_has_partial_input(const Stream *stream)
{
	return stream->scanned > 0;
}

static int append_output(const char *data, size_t length, void *userdata)
{
	return buffer_append(userdata, data, length) < 0 ? -1 : 0;
}

int stream_send(Stream *stream, const json_t *message)
{
	size_t before = buffer_length(&stream->out);

	if (json_dump_callback(message, append_output, &stream->out, JSON_COMPACT) < 0 ||
	    buffer_append(&stream->out, "", 1) < 0) {
		stream->out.end = stream->out.start + before;
		return -ENOMEM;
	}
	return stream_flush(stream);
}

int stream_send_reply_text(Stream *stream, const char *parameters, size_t length)
{
	static const char head[] = "{\"parameters\":", tail[] = "}";
	size_t before = buffer_length(&stream->out);

	if (buffer_append(&stream->out, head, strlen(head)) < 0 ||
	    buffer_append(&stream->out, parameters, length) < 0 ||
	    buffer_append(&stream->out, tail, sizeof(tail)) < 0) {
		stream->out.end = stream->out.start + before;
		return -ENOMEM;
	}
	return stream_flush(stream);
}

int stream_flush(Stream *stream)
{
	StreamBuffer *out = &stream->out;

	while (buffer_length(out) > 0) {
		ssize_t n = send(stream->fd, out->data + out->start, buffer_length(out),
				 MSG_DONTWAIT | MSG_NOSIGNAL);

		if (n < 0)
			return errno == EAGAIN  ? 0
			       : errno == EPIPE ? -ECONNRESET
						: negative_errno();
		buffer_consume(out, (size_t)n);
	}
	return 0;
}

size_t stream_backlog(const Stream *stream)
{
	return buffer_length(&stream->out);
}
