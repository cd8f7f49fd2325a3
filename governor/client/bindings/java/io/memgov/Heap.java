package io.memgov;

import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.lang.management.MemoryType;
import java.util.List;

/**
 * How much of the heap is in use, leaving out garbage as far as the collector lets it be known.
 *
 * <p>An old generation counts as it is: what is in it has survived collections, and the JVM runs
 * out of memory when it is full. The young one of Serial, Parallel and G1 does not count.
 *
 * <p>ZGC and Shenandoah let garbage fill most of the heap before they collect, and any pool can
 * take all of it. Their young or only pool counts with what survived the last cycle. If that had
 * grown, it is taken to grow as much again. For one thread.
 */
final class Heap {
    private final List<MemoryPoolMXBean> pools =
            ManagementFactory.getMemoryPoolMXBeans().stream()
                    .filter(pool -> pool.getType() == MemoryType.HEAP)
                    .toList();

    /** Only ZGC and Shenandoah have cycles. */
    private final List<GarbageCollectorMXBean> cycles =
            ManagementFactory.getGarbageCollectorMXBeans().stream()
                    .filter(collector -> collector.getName().endsWith("Cycles"))
                    .toList();

    private final List<MemoryPoolMXBean> old = pools.stream().filter(this::isOld).toList();
    private final List<MemoryPoolMXBean> mixed =
            pools.stream().filter(pool -> !cycles.isEmpty() && !isOld(pool)).toList();

    private long cyclesSeen, survived, growth;

    private boolean isOld(MemoryPoolMXBean pool) {
        return cycles.isEmpty() ? pool.isUsageThresholdSupported() : pool.getName().contains("Old");
    }

    long limit() {
        long whole = Runtime.getRuntime().maxMemory();
        long sum = old.stream().mapToLong(pool -> pool.getUsage().getMax()).sum();
        return cycles.isEmpty() && sum > 0 ? Math.min(sum, whole) : whole;
    }

    long used() {
        return usedNow(old) + withoutGarbage(usedNow(mixed));
    }

    private static long usedNow(List<MemoryPoolMXBean> pools) {
        return pools.stream().mapToLong(pool -> pool.getUsage().getUsed()).sum();
    }

    private long withoutGarbage(long used) {
        long count = cycles.stream().mapToLong(GarbageCollectorMXBean::getCollectionCount).sum();
        if (count != cyclesSeen) {
            long before = survived;
            survived = mixed.stream().mapToLong(pool -> pool.getCollectionUsage().getUsed()).sum();
            growth = Math.max(survived - before, 0);
            cyclesSeen = count;
        }
        return count == 0 ? used : Math.min(used, survived + growth);
    }
}
