//! What every lane reads: the system and the allowed paths, less what is hidden in them.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Programs, libraries, and facts about the machine, as a folder and the names in it.
/// A final `*` matches any ending.
const SYSTEM: [(&str, &str); 7] = [
    ("/", "usr bin sbin lib lib32 lib64"),
    (
        "/etc",
        "alternatives bash.bashrc ca-certificates crypto-policies debian_version fonts gai.conf gitattributes \
         gitconfig group host.conf hosts inputrc java* ld-musl* ld.so* locale.alias localtime magic mime.types \
         nsswitch.conf os-release passwd perl pki/ca-trust pki/tls/certs pki/tls/openssl.cnf profile protocols \
         python* resolv.conf services shells ssl/cert.pem ssl/certs ssl/openssl.cnf terminfo timezone",
    ),
    ("/dev", "random urandom"),
    ("/var/lib", "gems"),
    ("/proc", "cpuinfo filesystems loadavg meminfo stat uptime version"),
    (
        "/proc/sys",
        "kernel/osrelease kernel/pid_max net/core/somaxconn vm/mmap_min_addr vm/overcommit_memory",
    ),
    (
        "/sys",
        "devices/system/cpu fs/cgroup/cpu.max fs/cgroup/memory.max kernel/mm/transparent_hugepage",
    ),
];

/// Where software built from source keeps private keys.
const KEYS: [&str; 3] =
    ["/usr/local/etc/ssh", "/usr/local/etc/ssl/private", "/usr/local/ssl/private"];

/// One path that all lanes may use.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Grant {
    /// Read and execute all beneath it.
    Read(OsString),
    /// List the folders beneath it. Interpreters list a folder to import from it.
    List(OsString),
}

/// The real paths of the system's readable files and folders, none inside another.
pub(crate) fn system() -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for (folder, names) in SYSTEM {
        let (patterns, exact): (Vec<_>, Vec<_>) =
            names.split(' ').partition(|name| name.ends_with('*'));
        paths.extend(exact.iter().map(|name| Path::new(folder).join(name)));
        if !patterns.is_empty() {
            let matches = |name: &str| {
                patterns.iter().any(|pattern| name.starts_with(pattern.trim_end_matches('*')))
            };
            let matching = entries(Path::new(folder))
                .filter(|entry| matches(&entry.file_name().to_string_lossy()));
            paths.extend(matching.map(|entry| entry.path()));
        }
    }
    outermost(paths.iter().filter_map(|path| path.canonicalize().ok()))
}

/// Grants all of `roots` but `hidden` and the system's private keys.
///
/// Landlock only allows, so a folder that holds something hidden is granted entry by entry.
pub(crate) fn grants(roots: &[PathBuf], hidden: &[PathBuf]) -> Vec<Grant> {
    fn around(path: PathBuf, holes: &[PathBuf], grants: &mut Vec<Grant>) {
        if !holes.iter().any(|hole| hole.starts_with(&path)) {
            grants.push(Grant::Read(path.into()));
        } else if !holes.contains(&path) {
            // A link is as readable as its target, and a rule on it would grant that target.
            for entry in entries(&path)
                .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
            {
                around(entry.path(), holes, grants);
            }
        }
    }
    let keys = KEYS.iter().filter_map(|path| fs::canonicalize(path).ok());
    let holes: Vec<_> = hidden.iter().cloned().chain(keys).collect();
    let mut grants = Vec::new();
    for root in outermost(roots.iter().cloned()) {
        if holes.iter().any(|hole| hole.starts_with(&root) && *hole != root) {
            grants.push(Grant::List(root.clone().into()));
        }
        around(root, &holes, &mut grants);
    }
    grants
}

/// The entries of a folder. One that the worker can't list has none to offer a lane.
pub(crate) fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// Sorts `paths`, and drops those that lie inside another.
pub(crate) fn outermost(paths: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = BTreeSet::from_iter(paths).into_iter().collect();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}
