//! A sandbox in a temporary folder, and short ways to run things in it.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, thread};

use sandbox::{Cancel, Command, Config, End, Exit, Limits, Sandbox, Scratch};
use tempfile::TempDir;

pub const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub struct Fixture {
    pub scratch: Scratch,
    pub sandbox: Sandbox,
    pub root: PathBuf,
    _folder: TempDir,
}

pub fn config(root: &Path) -> Config {
    Config {
        confined: true,
        allow_read: Vec::new(),
        secrets: Vec::new(),
        project_names: Vec::new(),
        scratch_root: root.join("scratch"),
        limits: Limits::default(),
    }
}

impl Fixture {
    pub fn new() -> Self {
        Self::with(|_, _| {})
    }

    pub fn unconfined() -> Self {
        Self::with(|config, _| config.confined = false)
    }

    /// One for the running kernel, and one as on the oldest.
    pub fn on_each_kernel() -> [Self; 2] {
        let old = Self::new();
        [Self::new(), Self { sandbox: old.sandbox.as_on_oldest_kernel(), ..old }]
    }

    /// Makes `clone/file`, which lanes may read, and `secret/file`, which they may not.
    pub fn with(adjust: impl FnOnce(&mut Config, &Path)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        write(&root.join("clone/file"), "public\n");
        write(&root.join("secret/file"), "answer\n");
        let mut config = config(&root);
        adjust(&mut config, &root);
        let sandbox = Sandbox::new(config).unwrap();
        Self { scratch: sandbox.scratch().unwrap(), sandbox, root, _folder: folder }
    }

    /// A shell script that has `$ROOT`, and the function `act`.
    pub fn shell(&self, script: &str) -> Command<'_> {
        let own = env::current_exe().unwrap();
        let variables = [("PATH", Path::new(PATH)), ("ROOT", &self.root), ("ACT", &own)];
        Command {
            args: vec!["-c".into(), format!("act() {{ \"$ACT\" act \"$@\"; }}\n{script}").into()],
            env: variables.map(|(name, value)| (name.into(), value.into())).into(),
            read: vec![self.root.join("clone"), own],
            timeout: Duration::from_mins(2),
            ..Command::new("sh", &self.scratch)
        }
    }

    pub fn run(&self, command: &Command) -> (Exit, String) {
        let mut output = Vec::new();
        let exit = self.sandbox.run(command, &mut output, &Cancel::new()).unwrap();
        (exit, String::from_utf8_lossy(&output).into_owned())
    }

    /// What a command that must succeed prints.
    #[track_caller]
    pub fn output(&self, command: &Command) -> String {
        let (exit, output) = self.run(command);
        assert_eq!(
            exit.end,
            End::Code(0),
            "{:?}: {output}{}",
            command.args,
            String::from_utf8_lossy(&exit.stderr_tail)
        );
        output.trim_end().to_owned()
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.output(&self.shell(script))
    }

    #[track_caller]
    pub fn fails(&self, script: &str) {
        let (exit, output) = self.run(&self.shell(script));
        assert!(matches!(exit.end, End::Code(1..127)), "{script}: {:?} {output}", exit.end);
    }

    /// Runs `command` until it prints a line, calls `meanwhile` with that, and cancels it.
    pub fn during(&self, command: &Command, meanwhile: impl FnOnce(&str)) -> Exit {
        struct Relay(mpsc::Sender<u8>);
        impl Write for Relay {
            fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
                bytes.iter().try_for_each(|&byte| self.0.send(byte)).map_err(io::Error::other)?;
                Ok(bytes.len())
            }
            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
        let (cancel, (sender, printed)) = (&Cancel::new(), mpsc::channel());
        thread::scope(|scope| {
            let lane =
                scope.spawn(move || self.sandbox.run(command, &mut Relay(sender), cancel).unwrap());
            meanwhile(
                &String::from_utf8(printed.iter().take_while(|&byte| byte != b'\n').collect())
                    .unwrap(),
            );
            cancel.cancel();
            lane.join().unwrap()
        })
    }
}

/// Whether the system has `program`; says so if not.
pub fn installed(program: &str) -> bool {
    let found = env::split_paths(PATH).any(|folder| folder.join(program).exists());
    if !found {
        println!("skipped: {program} is not installed");
    }
    found
}

pub fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// Starts a server that lasts until the tests end.
pub fn server(
    address: &str,
    serve: impl Fn(TcpStream) -> io::Result<()> + Send + 'static,
) -> SocketAddr {
    let listener = TcpListener::bind(address).unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(serve(client))));
    address
}

/// A server that greets each client.
pub fn greeter(address: &str) -> SocketAddr {
    server(address, |mut client| client.write_all(b"hello"))
}

pub fn is_running(pid: &str) -> bool {
    Path::new("/proc").join(pid.trim().parse::<u32>().unwrap().to_string()).exists()
}

#[track_caller]
pub fn eventually(holds: impl Fn() -> bool) {
    assert!((0..6000).any(|_| {
        thread::sleep(Duration::from_millis(10));
        holds()
    }));
}
