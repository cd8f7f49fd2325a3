/* What every part of the daemon may ask of the manager. It depends on none of them. */
#include "daemon/manager.h"

#include <stdarg.h>
#include <systemd/sd-daemon.h>

#include "base/clock.h"
#include "base/text.h"

#define DESCRIPTORS_RESERVED 128

void manager_decide_later(Manager *m)
{
	if (!m->undecided && !m->deciding)
		sd_event_source_set_enabled(m->decide_source, SD_EVENT_ONESHOT);
	m->undecided = true;
}

int manager_set_timer(Manager *m, sd_event_source **timer, usec_t when,
		      sd_event_time_handler_t handler, void *userdata)
{
	int r;

	if (when == USEC_INFINITY)
		return *timer ? sd_event_source_set_enabled(*timer, SD_EVENT_OFF) : 0;
	if (!*timer)
		return sd_event_add_time(m->event, timer, CLOCK_MONOTONIC, when,
					 TIMER_ACCURACY_USEC, handler, userdata);
	r = sd_event_source_set_time(*timer, when);
	return r < 0 ? r : sd_event_source_set_enabled(*timer, SD_EVENT_ONESHOT);
}

void manager_announce(Manager *m, Event event)
{
	event.kind = EVENT_NOTICE;
	event.time = clock_now();
	MANAGER_CALL(m, event, &event);
}

void report_add(json_t *sentences, const char *format, ...)
{
	char text[1024];
	va_list arguments;

	va_start(arguments, format);
	text_vformat(text, sizeof(text), format, arguments);
	va_end(arguments);
	json_array_append_new(sentences, json_string(text));
}

bool manager_can_spare(const Manager *m, int fd)
{
	/* The kernel hands out the lowest free number, so a high one means that few are left. */
	return (uint64_t)fd + min_u64(DESCRIPTORS_RESERVED, m->descriptors_max / 4) <
	       m->descriptors_max;
}

int manager_bus(Manager *m, sd_bus **ret)
{
	if (sd_booted() <= 0)
		return -ENOENT;
	if (!m->bus || sd_bus_is_open(m->bus) <= 0) {
		_cleanup_(sd_bus_close_unrefp) sd_bus *bus = NULL;
		int r = sd_bus_open_system(&bus);

		if (r >= 0)
			r = sd_bus_attach_event(bus, m->event, SD_EVENT_PRIORITY_NORMAL);
		if (r < 0)
			return r;
		sd_bus_close_unref(m->bus);
		m->bus = TAKE_PTR(bus);
	}
	*ret = m->bus;
	return 0;
}
