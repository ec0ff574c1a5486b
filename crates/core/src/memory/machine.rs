//! The memory limit that suits this machine or container, and the parallelism that suits a limit.

use std::sync::LazyLock;

use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

/// What the process takes beyond its limit.
const OVERHEAD_BYTES: u64 = 300 << 20;
const LEAST_BYTES: u64 = 64 << 20;

/// The memory limit of a session that is given none: three quarters of what the machine or the
/// container has beyond 300 MiB. `None` where the system does not tell.
pub fn default_memory_limit() -> Option<usize> {
    static LIMIT: LazyLock<Option<usize>> = LazyLock::new(|| total_memory().map(limit_within));
    *LIMIT
}

fn total_memory() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let own_group = sysinfo::get_current_pid().ok().and_then(|id| {
        let (own, nothing) = (ProcessesToUpdate::Some(&[id]), ProcessRefreshKind::nothing());
        system.refresh_processes_specifics(own, false, nothing.without_tasks());
        system.process(id)?.cgroup_limits()
    });
    let machine = Some(system.total_memory()).filter(|bytes| *bytes > 0)?;
    let group = own_group.or_else(|| system.cgroup_limits());
    Some(group.map_or(machine, |group| group.total_memory.min(machine)))
}

fn limit_within(total: u64) -> usize {
    let limit = (total.saturating_sub(OVERHEAD_BYTES) / 4 * 3).max(LEAST_BYTES);
    usize::try_from(limit).unwrap_or(usize::MAX / 2)
}

/// How many partitions a limit has room for. Each holds a few pages and batches that are not counted.
pub fn partitions_within(limit: usize) -> usize {
    (limit / (64 << 20)).max(2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_leaves_room_for_the_rest_of_the_process() {
        assert_eq!(limit_within(512 << 20), 159 << 20);
        assert_eq!(limit_within(100 << 20), 64 << 20);
        let (total, limit) = (total_memory().unwrap(), default_memory_limit().unwrap() as u64);
        assert!(limit > total / 4 && limit < total, "{limit} of {total}");
    }
}
