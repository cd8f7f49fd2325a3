memgov.conf(5)

# NAME

memgov.conf - policy of the memgov memory governor

# SYNOPSIS

_/etc/memgov.conf.d/\*.conf_++
_/run/memgov.conf.d/\*.conf_++
_/usr/lib/memgov.conf.d/\*.conf_

# DESCRIPTION

Files apply in the order of their names, and a later value wins. Of files with
one name only the one highest in the list above counts, and a link to
_/dev/null_ masks the others. *memgovctl set* overrides them all. Every default
is in _share/memgov/policies/default.conf_ under the installation's prefix.

A line is a [Section], a KEY=VALUE or a comment after # or ;. Letter case,
indentation, CRLF and a byte-order mark do not matter. Lines cannot be
continued. Sizes are written as 512M, 512MB or 1.5 GiB, all in powers of 1024,
and times as 100ms, 30s or 1min 30s.

Any mistake refuses the whole policy, naming the file and line, and the old one
stays. At start, with no old one, memgov only observes and reports itself
degraded. All files together may have 1 MiB, in 256 files, 1024 sections and
4096 patterns, with 4096 bytes to a line.

# [Governor]

*Mode=* all
	Whom gates hold: all, stateful or off. Counts of permits apply anyway.

*MaxInFlight=* 1, *MaxPerRound=* 0
	How many steps of a reclaim plan run at once (0 pauses it), and how many
	enter a round (0 for no rounds).

*MetricsListen=* off
	A port on loopback, or ADDRESS:PORT.

# [Governor] OR [Group NAME]

A limit uses the values of the deepest group at or above it.

*ThrottleAt=* 95%, *ResumeAt=* 90%
	Usage at which a gate closes, and opens. Both are shares, or both are
	room left, as in "2G free". A limit too small for that uses the defaults.

*StallThrottleAt=* 40%, *StallResumeAt=* 10%
	The same for time stalled on memory, over about ten seconds; or off.

*CheckInterval=* 1s
	The longest time between samples of a limit that is in use.

*TrimInterval=* 30s
	How often workloads under a closed gate are asked to free memory; or off.

*StuckAfter=* 60s
	After this long without progress a gate opens if it is below
	*ThrottleAt=*, and is otherwise reported as stuck.

*CountSwap=* yes
	Whether memory that swap has room for counts as free. zram never does.

*CountActiveCache=* no
	Whether page cache that is in active use counts as used, as it does for
	the kubelet. It is left out while jobs wait and none runs, and while the
	gate is stuck, since only new work would push it out.

*Guard=* auto
	Where memgov ends what ran away, before the kernel kills the largest.
	With auto, on the host and under each limit where memgov has a job. With
	yes, under every other limit too. With no, nowhere.

*Observe=* no
	Hold nothing and write nothing, but count what would have happened.

# [Pool NAME]

The pools parser, job (unlimited) and build (100%) are built in.

*Max=* 50%
	Permits at once: a count, a share of the CPUs, or unlimited.

*PerLane=* 1
	Permits at once in one named lane of a group.

*Reserve=* 17M
	The size of a request that names none, and the least learned size.

# [Group NAME]

Each cgroup that a section matches is a group of its own. A caller belongs to
the deepest group above it. Where several sections match, the last wins, key by
key. Built-in sections make a group of each service, user, container and pod,
but not inside another group.

*Match=*
	Globs over cgroup paths, separated by blanks. \* stays within a name, and
	\*\* stands for any number of names. It may be repeated.

*Stateful=* no, *Throttle=* auto
	Whether *Mode=stateful* holds it; and yes or no to override *Mode=*.

*Weight=* 1
	Its share of permit time. Lighter workloads are also paused first.

*MaxPermits=* unlimited, *MaxReserved=* unlimited
	Its quotas, over all pools.

*Usage=* cgroup
	With reported, limits on its own cgroups are not judged, only the heaps
	that it reports and the limits above it.

*Admit=* no
	Whether its new services, scopes, containers and pods wait for room. Each
	is held still just after its program starts. One that has a start
	timeout, a watchdog or a health check is counted but not held, and so is
	a user's service: see *adopt* in *memgovctl*(1). A pod with a probe is
	left alone.

*Size=* auto
	What one of those, or an adopted service, needs. auto is the learned
	size, and at first its own memory limit.

*Enforce=* none
	Any of reclaim, clamp, pause, park, requeue and kill. park and requeue
	include pause, and requeue says that the services are safe to repeat.

*MaxPause=* 30s
	The longest clamp, and the longest pause during which no other job
	works, ends or frees memory.

*TrimSignal=* none, *TrimUnit=* none
	On a trim request, a signal for those of its processes that handle it,
	and a unit to start.

*RestartAt=* off
	A size, or a share of the service's own limit. A service above it is asked
	to free memory. If it stays above for *StuckAfter=*, it is restarted
	through systemd, and sooner if it is about to hit its limit. What it has
	in swap counts, and page cache does not.

	Restarts are four times *StuckAfter=* apart. Each time that one has to wait
	for that, the gap doubles, up to a day. A service about to hit its limit
	waits only for *StuckAfter=*.

	Units that need the service go on running, unless one of them has
	*PartOf=* or *BindsTo=*. Oneshots, users' services and containers are
	never restarted.

# EXAMPLE

```
[Group batch]
Match=batch.slice/*.service
Weight=2
Enforce=reclaim pause
```

# SEE ALSO

*memgovd*(8), *memgovctl*(1)
