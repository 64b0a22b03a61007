//! `cem-trial doctor`. The agent here is a script that answers `--version`.

use crate::{
    fixture::RUN,
    support::{Desk, Ran},
};

/// The line about `subject`, with single spaces.
fn finding(ran: &Ran, subject: &str) -> String {
    let mut lines = ran.stdout.lines();
    let line = lines.find(|line| line[8..].starts_with(&format!("{subject}  ")));
    line.unwrap_or_else(|| panic!("{ran:?}")).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn it_finds_an_agent_and_says_how_to_log_in() {
    let desk = Desk::new();
    desk.script("codex", "echo codex-cli 1.2.3");
    let line = "doctor --agent codex --agent-command ./codex";
    let ran = desk.run(line).exits(1);
    assert!(
        finding(&ran, "git").starts_with("ok") && finding(&ran, "confinement").starts_with("ok")
    );
    assert!(finding(&ran, "codex").starts_with("ok codex codex-cli 1.2.3 at /"));
    assert!(finding(&ran, "codex login").ends_with("set CODEX_API_KEY, or run `codex login`"));

    let ran = Ran::of(desk.command(line).env("OPENAI_API_KEY", "made-up-key")).exits(0);
    assert_eq!(
        finding(&ran, "codex login"),
        "ok codex login the key in OPENAI_API_KEY (not tried)"
    );

    desk.write("home/.codex/auth.json", "{");
    assert!(finding(&desk.run(line).exits(1), "codex login").contains("auth.json"));
}

#[test]
fn an_old_git_fails_and_an_absent_cli_does_not() {
    let desk = Desk::new();
    desk.script("bin/git", "echo git version 2.9.5");
    let ran = Ran::of(desk.command("doctor").env("PATH", desk.path("bin"))).exits(1);
    assert!(finding(&ran, "git").ends_with("too old; install git 2.39 or later"));
    assert!(finding(&ran, "claude").starts_with("absent claude claude is not on PATH: install"));
}

#[test]
fn it_tries_a_coordinator_s_address_and_keys() {
    let desk = Desk::with_sample(1);
    let agent = "--agent script --agent-command fake-agent.sh";
    let (_coordinator, address) =
        desk.coordinate(&format!("{RUN} {agent} --agent-env NEEDED --output report.json"));
    desk.run("certs --output other").exits(0);
    let doctor = |keys: &str| {
        desk.command(&format!("doctor {agent} --coordinator {address} --tls {keys}/worker"))
    };

    Ran::of(doctor("keys").env("NEEDED", "1")).exits(0);
    assert!(finding(&Ran::of(&mut doctor("keys")).exits(1), "its run").contains("NEEDED"));
    let stranger = Ran::of(&mut doctor("other")).exits(1);
    assert!(finding(&stranger, "coordinator").ends_with("the same `cem-trial certs`"));
}
