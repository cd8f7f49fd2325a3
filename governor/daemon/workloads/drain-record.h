/* What a restarted daemon must know so as not to call a group drained: its cordon and members. */
#pragma once

#include "daemon/manager.h"

int drain_records_open(const Manager *m);
/* Records the group as it is, but with this cordon. */
int drain_record_write(int dir_fd, const Group *group, bool cordoned);
void drain_record_remove(int dir_fd, const Group *group);
int drain_records_restore(Manager *m, int dir_fd);
