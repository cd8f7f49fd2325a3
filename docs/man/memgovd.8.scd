memgovd(8)

# NAME

memgovd - memory governor that makes work wait its turn

# SYNOPSIS

*memgovd* [_OPTION_...]

# DESCRIPTION

*memgovd* watches every memory limit on the host: each cgroup's *memory.max* and
*memory.high*, the host's memory, and heaps that workloads report. Each limit
has a gate, which closes when the limit is nearly full. Workloads check their
gate and ask for permits through *libmemgov*(3) or *memgovctl*(1). Nothing is
written to a cgroup unless *memgov.conf*(5) says *Enforce=*, or an operator runs
*memgovctl reclaim*.

It normally runs as _memgovd.service_, which any client starts again unless
_memgovd.socket_ and _memgovd-admin.socket_ are stopped too. It stays in the foreground, and works
without BPF, the v2 memory controller, systemd or root; *memgovctl status* says
what it is doing without.

# OPTIONS

*--config* _DIR_
	Read policy from _DIR_ instead of the standard directories. May be
	repeated, and a later one takes precedence.

*--runtime-dir* _DIR_
	Where sockets, slots and records go. The default is
	*$MEMGOV_RUNTIME_DIR*, or else _/run/memgov_.

*--state-dir* _DIR_
	Where learned job sizes and the history go. The default is
	_/var/lib/memgov_.

*--history-age* _TIME_, *--history-size* _SIZE_
	The oldest history is removed past either. The defaults are 90d and
	256M. A size of 0 keeps none.

*--no-bpf*
	Poll instead of loading the tripwire.

*--reload-on-change*
	Reload within a second of any change to the policy files.

*--undo*
	Lift every hold, pause, clamp and brake that a dead daemon left, and exit.
	It first says how many jobs that releases. The unit runs this whenever the
	daemon ends. If a restart is to follow, it leaves them all to the next
	daemon and starts *--undo-later*.

*--undo-later*
	The same, once standard input has ended and about 9 seconds have passed,
	unless another daemon has taken over by then.

# SIGNALS

*SIGHUP* reloads the policy. *SIGTERM* and *SIGINT* stop it. It then does as
*--undo* does, unless *MEMGOV_HAND_OVER* is set, as it is in the unit. Permits,
places in line, holds, pauses, overrides, cordons and plans last through a restart.

# JOURNAL FIELDS

*MEMGOV_EVENT* is _gate_, _stuck_, _pause_, _thaw_, _clamp_, _unclamp_,
_park_, _requeue_, _restart_, _reclaim_, _kill_, _yield_, _overwritten_, _failure_, _oom-kill_ or _hoarding_,
and *MEMGOV_CGROUP* says where. A gate's entries add *MEMGOV_GATE*,
*MEMGOV_CGROUP_ID*, *MEMGOV_LIMIT_KIND*, *MEMGOV_USAGE_BYTES*,
*MEMGOV_LIMIT_BYTES* and *MEMGOV_STALL_PPM*. *MEMGOV_OBSERVED* marks what only
would have happened.

# FILES

_/run/memgov/public_
	The workloads' socket, slots and permits. A container needs only this,
	and must get it read-only.

_/run/memgov/io.memgov.Admin_
	The operator's socket.

_/var/lib/memgov/sizes.jsonl_
	Learned job sizes. Removing it while the daemon is stopped forgets them.

_/var/lib/memgov/history.db_
	The history, in SQLite. If it is found damaged it is renamed to
	_history.db.damaged_, with a number if that exists, and *memgovctl health*
	warns until those are removed.

# SEE ALSO

*memgovctl*(1), *memgov.conf*(5), *libmemgov*(3)
