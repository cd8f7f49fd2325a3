/* The method Admit: a process waits, of its own accord, for its cgroup to be admitted. */
#pragma once

#include "daemon/admit/admission.h"
#include "daemon/connection.h"

typedef struct Callers {
	Admissions *admissions;
	List waiting;
	bool have_news;
} Callers;

int callers_add(Callers *callers, Connection *connection, json_t *parameters);
void callers_event(Callers *callers, const Event *event);
void callers_act(Callers *callers);
void callers_tick(Callers *callers);
