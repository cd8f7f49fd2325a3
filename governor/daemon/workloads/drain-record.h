/* What a restarted daemon must know so as not to call a group drained: its cordons, and who took
 * part. */
#pragma once

#include "daemon/manager.h"
#include "daemon/token.h"

/* "TOKEN PID START NAME". It is each participant's userdata. */
typedef struct Identity {
	char text[sizeof(Token) + 48 + LABEL_MAX];
} Identity;

void identity_make(Identity *identity, const Token *token, pid_t pid, const char *name);
/*
 * Whether an earlier daemon had this very participant, which is then expected no longer. It is
 * known by the name that it had, or, if its library is too old to say, by its process and its
 * label.
 */
bool drain_record_take_expected(const Group *group, const Identity *identity, const char *previous);

int drain_records_open(const Manager *m);
/* Records the group as it is, but with this cordon. */
int drain_record_write(int dir_fd, const Group *group, bool cordoned);
void drain_record_remove(int dir_fd, const Group *group);
/* Records the cordons of cgroups that are no group. */
int drain_records_keep_cordons(const Manager *m, int dir_fd);
int drain_records_restore(Manager *m, int dir_fd);
