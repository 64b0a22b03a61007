//! Trials on the sample history, and programs that run in the background.

use std::{
    fs::{self, File},
    io::{self, Write},
    net::TcpStream,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU32, Ordering},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::support::{Desk, Ran, project};

/// The start of a `run` of the trial that [`Desk::with_sample`] lays out.
pub const RUN: &str = "run --tasks tasks/tasks.json --history sample.git";

/// Shell that prints a reply with no citation.
pub const NULL_REPLY: &str =
    r#"echo '```json'; echo '{"citations":[],"unknown":["1"]}'; echo '```'"#;

/// A `--timeout` that a test can wait out, and that a quick job meets even on a stalling machine.
pub const BRIEF_SECONDS: u32 = 15;

impl Desk {
    /// A desk with `sample.git`.
    pub fn with_history() -> Self {
        let desk = Self::new();
        history::sample::create(&desk.path("sample.git")).unwrap();
        desk
    }

    /// A desk with `sample.git`, `changes` of its changes in `tasks/`, and `fake-agent.sh`.
    pub fn with_sample(changes: u32) -> Self {
        let desk = Self::with_history();
        desk.run(&format!("select --repo sample.git --output tasks --seed s --limit {changes}"))
            .exits(0);
        fs::copy(project("testdata/fake-agent.sh"), desk.path("fake-agent.sh")).unwrap();
        desk
    }

    /// An unconfined run whose agent logs each call to `calls`, runs `script`, and cites nothing.
    pub fn counted_run(&self, script: &str) -> String {
        let calls = self.path("calls");
        self.script("agent.sh", &format!("echo >> {}\n{script}\n{NULL_REPLY}", calls.display()));
        format!("{RUN} --agent-command agent.sh --no-sandbox")
    }

    /// Shell that waits for the file `gate`.
    pub fn gate(&self) -> String {
        format!("until [ -e {} ]; do sleep 0.05; done", self.path("gate").display())
    }

    /// A counted run into `r.json`, whose lanes wait for the file `gate`.
    pub fn gated_run(&self) -> String {
        format!("{} --output r.json", self.counted_run(&self.gate()))
    }

    pub fn start(&self, line: &str) -> Background {
        self.start_command(self.command(line))
    }

    pub fn start_command(&self, mut command: Command) -> Background {
        static STARTED: AtomicU32 = AtomicU32::new(0);
        let log = self.path(&format!("stderr-{}.log", STARTED.fetch_add(1, Ordering::Relaxed)));
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log).unwrap());
        Background { child: command.spawn().unwrap(), log }
    }

    /// Starts a coordinator with no worker of its own on a free port, and gives its address.
    pub fn coordinate(&self, run: &str) -> (Background, String) {
        self.coordinate_at(run, "127.0.0.1:0")
    }

    /// Makes the keys in `keys/` if they are not there.
    pub fn coordinate_at(&self, run: &str, address: &str) -> (Background, String) {
        if !self.path("keys").exists() {
            self.run("certs --output keys").exits(0);
        }
        let coordinator =
            self.start(&format!("{run} --workers 0 --listen {address} --tls keys/coordinator"));
        let address = coordinator.word_after("--coordinator ");
        (coordinator, address)
    }

    pub fn worker(&self, address: &str, flags: &str) -> Background {
        self.start(&format!("worker --coordinator {address} --tls keys/worker {flags}"))
    }

    /// What `status --json` says; null while there is no answer.
    pub fn status(&self, address: &str) -> Value {
        let ran = self.run(&format!("status --json --coordinator {address} --tls keys/worker"));
        serde_json::from_str(&ran.stdout).unwrap_or_default()
    }

    /// A report, less all that depends on who ran a lane and when.
    pub fn figures(&self, report: &str) -> Value {
        fn strip(value: &mut Value) {
            match value {
                Value::Object(fields) => {
                    fields.retain(|key, _| {
                        !["wall_ms", "worker", "attempts"].contains(&key.as_str())
                    });
                    fields.values_mut().for_each(strip);
                }
                Value::Array(items) => items.iter_mut().for_each(strip),
                _ => {}
            }
        }
        let mut report = self.json(report);
        strip(&mut report);
        report
    }

    pub fn lanes(&self, report: &str) -> Vec<Value> {
        self.json(report)["lanes"].as_array().unwrap().clone()
    }

    /// How many lines a file has; 0 if it is absent.
    pub fn lines(&self, name: &str) -> usize {
        fs::read_to_string(self.path(name)).unwrap_or_default().lines().count()
    }
}

/// A program that is killed when the test is done with it.
pub struct Background {
    child: Child,
    log: PathBuf,
}

impl Background {
    /// The whole lines that it has written so far.
    fn stderr(&self) -> String {
        let text = String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned();
        text.split_inclusive('\n').filter(|line| line.ends_with('\n')).collect()
    }

    #[track_caller]
    pub fn wait_to_say(&self, text: &str) {
        let said = poll(|| self.stderr().contains(text).then_some(()));
        said.unwrap_or_else(|| panic!("it never said {text:?}:\n{}", self.stderr()));
    }

    /// Waits until it has said `text`, and gives the word that follows.
    #[track_caller]
    pub fn word_after(&self, text: &str) -> String {
        self.wait_to_say(text);
        self.stderr().split_once(text).unwrap().1.split_whitespace().next().unwrap().to_owned()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn wait(mut self) -> Ran {
        let status = poll(|| self.child.try_wait().unwrap());
        let status = status.unwrap_or_else(|| panic!("it never ended:\n{}", self.stderr()));
        Ran { code: status.code(), stdout: String::new(), stderr: self.stderr() }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// The status and the whole response of a request to `address`, which calls it `host`.
pub fn http_get(address: &str, host: &str, path: &str) -> (u16, String) {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
    let response = io::read_to_string(stream).unwrap();
    (response[9..12].parse().unwrap(), response)
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    poll(|| holds().then_some(())).unwrap_or_else(|| panic!("gave up waiting until {what}"));
}

/// The limit only keeps a broken test from hanging, so it is generous.
fn poll<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + Duration::from_mins(5);
    loop {
        match look() {
            None if Instant::now() < deadline => thread::sleep(Duration::from_millis(25)),
            found => return found,
        }
    }
}
