//! How much more memory this process can take, by what Linux says under `/proc` and `/sys`.

use std::fs;
use std::path::{Path, PathBuf};

/// A number of bytes, and where it came from.
type Figure = (u64, String);

/// The names that a version of cgroups uses.
struct Version {
    limit: &'static str,
    /// The file of a lower limit, above which the group is throttled.
    throttle: Option<&'static str>,
    usage: &'static str,
    /// The lines of `memory.stat` that count page cache and slab, which the kernel gives back on demand.
    cache: &'static [&'static str],
}

const V1: Version = Version {
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    throttle: None,
    cache: &["total_active_file ", "total_inactive_file "],
};
const V2: Version = Version {
    limit: "memory.max",
    usage: "memory.current",
    throttle: Some("memory.high"),
    cache: &["active_file ", "inactive_file ", "slab_reclaimable "],
};

/// The least of the figures that the system under `root` gives.
pub(crate) fn available(root: &Path) -> Option<Figure> {
    let proc = |file: &str| read(&root.join("proc").join(file));
    let kib = |text: &str, key| number(text, key).map(|kib| kib.saturating_mul(1024));
    let system = kib(&proc("meminfo"), "MemAvailable:")
        .map(|bytes| (bytes, "the system's available memory".to_owned()));
    let address_space = number(&proc("self/limits"), "Max address space").map(|limit| {
        let used = kib(&proc("self/status"), "VmSize:").unwrap_or(0);
        (limit.saturating_sub(used), "what is left under the address-space limit".to_owned())
    });
    let groups = cgroups(root, &proc("self/mountinfo"), &proc("self/cgroup"));
    let headrooms = groups.iter().filter_map(|(folder, version)| headroom(folder, version));
    system.into_iter().chain(address_space).chain(headrooms).min()
}

/// The folders of this process's memory cgroups, and of their ancestors as far as they are mounted.
fn cgroups(root: &Path, mounts: &str, memberships: &str) -> Vec<(PathBuf, &'static Version)> {
    let has_memory = |list: &str| list.split(',').any(|item| item == "memory");
    let mut folders = Vec::new();
    for (place, kind) in mounts.lines().filter_map(|line| line.split_once(" - ")) {
        let (place, kind): (Vec<_>, Vec<_>) =
            (place.split(' ').collect(), kind.split(' ').collect());
        let (&[_, _, _, mounted, point, ..], &[file_system, _, options, ..]) =
            (&place[..], &kind[..])
        else {
            continue;
        };
        let (version, is_ours): (_, &dyn Fn(&str) -> bool) = match file_system {
            "cgroup2" => (&V2, &str::is_empty),
            "cgroup" if has_memory(options) => (&V1, &has_memory),
            _ => continue,
        };
        let mut groups =
            memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        if let Some((_, group)) = groups.find(|(controllers, _)| is_ours(controllers)) {
            // In a container, what is mounted may be the process's own group.
            let inside = Path::new(group).strip_prefix(mounted).unwrap_or(Path::new(""));
            let top = root.join(point.trim_start_matches('/'));
            folders.extend(inside.ancestors().map(|group| (top.join(group), version)));
        }
    }
    folders
}

fn headroom(folder: &Path, version: &Version) -> Option<Figure> {
    let value = |file| number(&read(&folder.join(file)), "");
    let stat = read(&folder.join("memory.stat"));
    // In version 1, this has the limits of ancestors that are not mounted.
    let inherited = number(&stat, "hierarchical_memory_limit ");
    let limit = [value(version.limit), version.throttle.and_then(value), inherited]
        .into_iter()
        .flatten()
        .min()?;
    let cache =
        version.cache.iter().filter_map(|key| number(&stat, key)).fold(0, u64::saturating_add);
    let held = value(version.usage).unwrap_or(0).saturating_sub(cache);
    Some((limit.saturating_sub(held), format!("the headroom of the cgroup {}", folder.display())))
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

/// The number after `key`, on the first line that starts with it. `max` and `unlimited` are none.
fn number(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MEMORY: (&str, &str) = ("proc/meminfo", "MemTotal: 900 kB\nMemAvailable:   100 kB\n");

    fn available_with(files: &[(&str, &str)]) -> Option<Figure> {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in files {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        available(root.path())
    }

    #[test]
    fn no_figure_is_no_limit() {
        assert_eq!(available_with(&[]), None);
        let unlimited = ("proc/self/limits", "Max address space  unlimited  unlimited  bytes\n");
        assert_eq!(available_with(&[MEMORY, unlimited]).unwrap().0, 102_400);
    }

    #[test]
    fn the_address_space_limit_counts_what_is_mapped() {
        let limits = (
            "proc/self/limits",
            "Max open files 1024 4096 files\nMax address space  50000  90000  bytes\n",
        );
        let (bytes, source) =
            available_with(&[MEMORY, limits, ("proc/self/status", "VmSize:\t 10 kB\n")]).unwrap();
        assert_eq!((bytes, source.contains("address-space")), (50_000 - 10_240, true));
    }

    #[test]
    fn an_ancestor_cgroup_binds_and_page_cache_is_free() {
        let (bytes, source) = available_with(&[
            MEMORY,
            (
                "proc/self/mountinfo",
                "30 1 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n",
            ),
            ("proc/self/cgroup", "0::/jobs/one\n"),
            ("sys/fs/cgroup/jobs/one/memory.max", "max\n"),
            ("sys/fs/cgroup/jobs/memory.max", "9000\n"),
            ("sys/fs/cgroup/jobs/memory.current", "8000\n"),
            ("sys/fs/cgroup/jobs/memory.stat", "anon 5000\ninactive_file 1000\nactive_file 2000\n"),
        ])
        .unwrap();
        assert_eq!((bytes, source.ends_with("jobs")), (4000, true));
    }

    #[test]
    fn throttling_and_unmounted_ancestors_bind_and_reclaimable_slab_is_free() {
        let throttled = available_with(&[
            ("proc/self/mountinfo", "30 1 0:26 / /cg rw - cgroup2 cgroup2 rw\n"),
            ("proc/self/cgroup", "0::/\n"),
            ("cg/memory.max", "max\n"),
            ("cg/memory.high", "9000\n"),
            ("cg/memory.current", "8000\n"),
            ("cg/memory.stat", "slab_reclaimable 300\nslab_unreclaimable 20\n"),
        ]);
        let inherited = available_with(&[
            ("proc/self/mountinfo", "40 1 0:33 /pod/one /cg ro - cgroup cgroup rw,memory\n"),
            ("proc/self/cgroup", "4:memory:/pod/one\n"),
            ("cg/memory.limit_in_bytes", "9223372036854771712\n"),
            ("cg/memory.usage_in_bytes", "6000\n"),
            ("cg/memory.stat", "hierarchical_memory_limit 7000\n"),
        ]);
        assert_eq!((throttled.unwrap().0, inherited.unwrap().0), (1300, 1000));
    }

    #[test]
    fn a_version_1_cgroup_is_found_inside_a_container() {
        let figure = available_with(&[
            MEMORY,
            (
                "proc/self/mountinfo",
                "40 1 0:33 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n",
            ),
            ("proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/abc\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "7000\n"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "6000\n"),
            ("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 500\n"),
        ]);
        assert_eq!(figure.unwrap().0, 1500);
    }
}
