memgovctl(1)

# NAME

memgovctl - run work under memgov, and see and steer what it does

# SYNOPSIS

*memgovctl* _COMMAND_ [_ARGUMENT_...]

# DESCRIPTION

Any user may use *run*, *each*, *wait*, *jobserver*, *adopt*, *admit*, *check*
and *replay*. They may also use *status*, *why*, *top*, *history*, *report* and *sizes*, and are then
shown their own work, or in a container that container's. The others
need root, or the daemon's own user. Each takes *--help*, and each that reports
takes *--json*. A _CGROUP_ is a path, the name of a unit, the name or short id
of a container, or a pod's _NAMESPACE_/_NAME_. Sizes and times are
written as in *memgov.conf*(5).

# RUNNING WORK

*run* [_OPTION_...] *--* _COMMAND_...
	Starts _COMMAND_ when there is room and it is its turn. Signals, the
	terminal and the exit status are passed on. After SIGTERM, the processes
	that _COMMAND_ leaves get SIGTERM too, and SIGKILL 10 seconds later.
	*LISTEN_PID*, *WATCHDOG_PID* and *SYSTEMD_EXEC_PID* name _COMMAND_ if they
	named memgovctl.

	*--memory* _SIZE_ is its peak. Otherwise that is learned, for the whole
	command and for its program, or under *--name* _KEY_. *--no-learn*
	neither measures nor learns. If it outgrows its size when room is short
	it may be paused, unless *--no-pause* is given.

	*--retry-oom* _N_ says that it is safe to repeat: if it is killed for
	lack of memory, it runs again with more reserved. Standard input is not
	rewound. *--limit* _SIZE_ gives it a cgroup of its own with that ceiling.

	*--pool* (default: job) and *--lane* choose the queue. *--catch-up* marks
	work that frees memory, which no gate holds.

*each* [_OPTION_...] *--* _COMMAND_...
	Runs _COMMAND_ as *run* does, once for each line of standard input, and
	as many at a time as there is room for. It starts no more while they keep
	the CPUs busy, or with *--jobs* _N_ (at most 480) while that many run.
	One *--limit* is for all of the jobs together.

	The line replaces each *{}*, or else is the last argument. Lines end with
	LF, CRLF or CR, and blank ones are skipped. With *-0* or *--null* they
	end with NUL. One that holds a NUL or reaches 128 KiB is left out.

	A job's output is held on disk and printed in one piece when it ends, or
	with *--keep-order* in the order of the list. If the job was killed in
	the middle of a line, a newline is added. What a process writes more than
	a second after its job has ended is passed on as it comes. With
	*--ungroup*, jobs write directly to the output of *each*.

	*--joblog* _FILE_ writes a line of JSON for each job that ends. With
	*--resume* it adds to that log, and skips the lines that have succeeded.
	A file that is no job log is never overwritten.

	The exit status is 1 if a line was left out, 123 if a job failed, and
	125 if a signal ended one; the rest of the list still runs. It stops
	with 124 if a job exits with 255, and with 125 if the output or the log
	cannot be written.

*wait*
	Returns once the caller's gate is open.

*jobserver* [_OPTION_...] *--* _COMMAND_...
	Runs make, cargo or ninja, or whatever starts them, with a jobserver
	whose tokens are permits. Each step of the build is a job with a size of
	its own, and is stopped while it waits for its permit. *--memory* is the
	size of one step, and *--name* keeps this build's sizes apart from
	others'. *--no-pause* stops and pauses no step, and *--limit* is for the
	whole build. The pool is build. *--style* _pipe_ names descriptors in
	*MAKEFLAGS*, in place of a FIFO.

All four take *--max-wait* _TIME_, *--quiet*, and *--best-effort*, which goes
ahead if the daemon has been away or hung for 30 seconds, or turns the caller
away at one of its caps. They exit with 124 if the wait was too long, 125 if
memgovctl failed, 126 if the command cannot be run and 127 if there is none.

# MAKING SERVICES AND PODS WAIT

*adopt* [*--undo*] [*--user*] _UNIT_...
	Gives each service a drop-in that runs *admit* before it starts, or
	removes it. A _UNIT_ is a service, a template, a timer or a pattern. They
	are the caller's own units with *--user*, or if the caller is not root.

	It refuses a service whose root folder or temporary file system hides
	memgov. It refuses one whose sandbox forbids *admit* if it also has an
	*EnvironmentFile=* or sets an *LD\_* variable, which must not reach a command
	that runs as root. And it refuses one with *NotifyAccess=main*, a start
	timeout and helper commands, which would gain the right to notify.

*admit* [*--memory* _SIZE_] [*--notify* _PATH_] [*--quiet*]
	Waits for room, then binds a permit to the caller's cgroup until that
	ends. The size is by default the group's *Size=*, else what was learned,
	else the cgroup's limit. It exits with 0 even if the daemon is away, hung
	or refuses. Run it before the work: a cgroup that takes more than 16M while
	it waits is refused. *--notify* names systemd's socket, for a unit that has
	no *$NOTIFY_SOCKET*.

*follow-pods*
	Reads a watch of a Kubernetes node's pods on standard input, and tells
	the daemon their names, labels and probes. The DaemonSet runs it.

# LOOKING

*status* [_CGROUP_]
	Limits, groups, pools, permits, pauses and clamps.

*why* [*--all*] [_PID_|_CGROUP_]
	What holds it up, who is in the way, and the line of policy responsible.
	It gives the cause that holds up the most work, and with *--all* every
	cause. Of a unit or a job that has ended, it tells the last run. It also
	tells of OOM kills: who made one, under which limit, and how fast the
	victim grew. So _PID_ may be that of a process that was killed.

*top* [_CGROUP_]
	A live view. *q* quits.

*events* [*--permits*] [_CGROUP_]
	A line for each change, until interrupted.

*health* [*--max-wait* _TIME_] [*--kills-within* _TIME_]
	Exits with 0 (OK), 1 (warning), 2 (critical) or 3 (unknown). It warns of an
	OOM kill, by memgov or the kernel, for an hour or *--kills-within*. It warns
	of a service or container that is growing steadily, and says when its room will
	end. Such growth has lasted four times *StuckAfter=* without slowing, and
	has taken half of the room, or a ninth once it has lasted two days.

*metrics*
	Prometheus's text format.

# LOOKING BACK

A _WHEN_ is written as for *journalctl*(1): "2026-03-01 02:00", 02:00,
yesterday, -8h, "8h ago". It may also be a time that journalctl prints, such as
"May 24 01:53:48". When the clocks go back and an hour happens twice, a zone
such as CEST says which is meant. With none, both are included. A _NAME_ may be a glob.

*history* [*--since* _WHEN_] [*--until* _WHEN_] [*--lines* _N_|*all*] [_NAME_|_CGROUP_]
	A row for each job that has ended, and for each day of a service that
	keeps running. It shows the latest 100 on a terminal, and otherwise the
	latest 10,000.

*report* [*--since* _WHEN_] [*--until* _WHEN_] [_OPTION_...] [_NAME_|_CGROUP_]
	What is growing steadily now, the OOM kills, the limit to set for each
	job, the time for which each limit was full, and the waits. Jobs that need
	attention come first. Units named run-\* or session-\* and memgovd are left
	out, unless nothing else is selected or *--json* is given. *--html*
	_FILE_ writes it as one page with charts.
	*--format* _systemd_ or _kubernetes_ prints only the advice, as
	a drop-in or as resources.

*events* *--since* _WHEN_ [*--until* _WHEN_] [_CGROUP_]
	The lines that *events* would have printed then.

*sizes* [*forget* _NAME_ [_GROUP_]]
	Lists the learned sizes, or forgets a job's.

# POLICY

*check* [_PATH_...]
	Validates policy files, and lists what each section matches. Warns of a
	section that matches nothing, and of thresholds that have no limit.

*config*
	The policy in force, with each value's origin.

*reload*
	Reads the files again. If one is invalid, the old policy stays.

*set* [*--for* _TIME_] _SECTION.KEY=VALUE_...
	Overrides keys until they are unset, the time is up, or a reboot. Keys
	are named as Governor.ThrottleAt, Pool.parser.Max or Group.ingest.Weight.

*unset* _SECTION.KEY_...
	Removes overrides.

*bypass* *on*|*off* [*--for* _TIME_]
	The off switch: grants, opens and thaws everything. It says how many jobs
	that releases, and how much they need.

*record* [*--for* _TIME_] [*--force*] _FILE_
	Captures samples, requests and decisions.

*replay* _FILE_ [_POLICY_...] [*--svg* _PICTURE_]
	Shows what another policy would have decided, and whom it would have
	requeued or ended. Memory use stays as it was
	recorded, whatever that policy would have held back.

# ACTING ON CGROUPS

*drain* _CGROUP_ [*--no-cordon*] [*--max-wait* _TIME_]
	Holds the group's new work and waits until none is left. Exits with 0
	only if it is drained, and with 124 at the deadline.

*resume* _CGROUP_
	Lifts the cordon, and forgets lost participants.

*reclaim* _GLOB_ *--to* _SIZE_|_PERCENT_ [*--no-wait*]
	Reclaims from each matching cgroup, down to _SIZE_ or to _PERCENT_ of
	what it holds now. Steps go in order of path, as *MaxInFlight=* and
	*MaxPerRound=* allow. One is interrupted after 60 seconds, and is tried
	three times in all. A plan is resumed after a restart.

*plan* [*cancel*]
	Shows or cancels that plan.

# ENVIRONMENT

*MEMGOV_RUNTIME_DIR*
	Replaces _/run/memgov_.

*MEMGOV_PERMIT*
	Set for the command. A nested call borrows that permit.

*NO_COLOR*
	Turns off the colours of *top*.

# SEE ALSO

*memgovd*(8), *memgov.conf*(5), *libmemgov*(3)
