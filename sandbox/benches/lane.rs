//! The CPU that one further lane costs over all processes, beside a bare start of the same script.

use std::os::unix::fs::PermissionsExt;
use std::process::{self, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, io};

use sandbox::{Cancel, Command, Config, End, Limits, Sandbox};

const LANES: u32 = 3000;

/// Arguments are names of installed projects to hide.
fn main() {
    sandbox::supervise_if_asked();
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("agent.sh");
    fs::write(&script, "#!/bin/sh\necho done\n").unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    let bare = cpu_per_lane(|| {
        for _ in 0..LANES {
            assert!(
                process::Command::new(&script)
                    .env_clear()
                    .stdin(Stdio::piped())
                    .output()
                    .unwrap()
                    .status
                    .success()
            );
        }
    });
    println!("bare start  {bare:.2?}");
    for (label, confined) in [("unconfined", false), ("confined", true)] {
        let started = Instant::now();
        let sandbox = Sandbox::new(Config {
            confined,
            allow_read: Vec::new(),
            secrets: Vec::new(),
            project_names: env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect(),
            scratch_root: folder.path().join("scratch"),
            limits: Limits::default(),
        })
        .unwrap();
        let (setup, hidden) = (started.elapsed(), sandbox.hidden().len());
        let cpu = cpu_per_lane(|| {
            let cancel = Cancel::new();
            for _ in 0..LANES {
                let scratch = sandbox.scratch().unwrap();
                let command = Command {
                    read: vec![script.clone()],
                    stdin: &[b'x'; 8192],
                    ..Command::new(&script, &scratch)
                };
                assert_eq!(
                    sandbox.run(&command, &mut io::sink(), &cancel).unwrap().end,
                    End::Code(0)
                );
            }
            // A supervisor's time counts once it has ended.
            drop(sandbox);
        });
        println!(
            "{label:11} {cpu:.2?}, {:.2} times bare; set-up {setup:.1?}, {hidden} hidden",
            cpu.div_duration_f64(bare)
        );
    }
}

fn cpu_per_lane(run: impl FnOnce()) -> Duration {
    // User and system time, of this process and of its children, in hundredths of a second.
    let used = || {
        let stat = fs::read_to_string("/proc/self/stat").unwrap();
        let times = stat.rsplit(')').next().unwrap().split_whitespace().skip(11).take(4);
        Duration::from_millis(10 * times.map(|time| time.parse::<u64>().unwrap()).sum::<u64>())
    };
    let before = used();
    run();
    used().saturating_sub(before) / LANES
}
