/* The method Admit: a process waits, of its own accord, for its cgroup to be admitted. */
#pragma once

#include "daemon/admit/admissions.h"
#include "daemon/serve/connection.h"

typedef struct Callers {
	Admissions *admissions;
	List waiting;
	bool have_news;
} Callers;

int callers_add(Callers *callers, Connection *connection, json_t *parameters);
/* They will start if no daemon follows, so `memgovd --undo` is to count them with the held. */
void callers_leave(const Callers *callers, int undo_fd);
void callers_event(Callers *callers, const Event *event);
void callers_act(Callers *callers);
void callers_tick(Callers *callers);
