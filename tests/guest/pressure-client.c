/* Prints a line for each event of systemd's memory-pressure protocol. Built in the guest. */
#include <stdio.h>
#include <systemd/sd-event.h>

/* Since systemd 254, and so not in the header where this is linted. */
int sd_event_add_memory_pressure(sd_event *e, sd_event_source **ret, sd_event_handler_t callback,
				 void *userdata);

static int on_pressure(sd_event_source *source, void *userdata)
{
	puts("pressure");
	return fflush(stdout);
}

int main(void)
{
	sd_event *event;

	return sd_event_default(&event) < 0 ||
	       sd_event_add_memory_pressure(event, NULL, on_pressure, NULL) < 0 ||
	       sd_event_loop(event) < 0;
}
