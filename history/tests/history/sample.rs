//! The sample history, and the stand-in agents that go with it.

use std::{fs, process::Command};

use history::sample;
use serde_json::Value;
use trial::Task;

use crate::support::{Place, project, review};

/// The sample's review candidates, with a clone of it in `clone`.
fn tasks() -> (Place, Vec<(Task, Vec<u8>)>) {
    let place = Place::new();
    sample::create(&place.path("sample.git")).unwrap();
    place.git("", "clone", &["-q", "sample.git", "clone"]);
    let selection = review(&place.open("sample.git"));
    (place, selection.manifest.tasks.into_iter().zip(selection.patches).collect())
}

fn check_out_base(place: &Place, task: &Task) {
    place.git("clone", "checkout", &["-qf", &task.base_commit.to_string()]);
    place.git("clone", "clean", &["-qfd"]);
}

fn ask(place: &Place, agent: &str, prompt: &str) -> String {
    place.write("prompt", prompt);
    let mut command = Command::new(project(agent));
    command.current_dir(place.path("clone")).stdin(fs::File::open(place.path("prompt")).unwrap());
    String::from_utf8(command.output().unwrap().stdout).unwrap()
}

fn passes(place: &Place, test: &str) -> bool {
    Command::new("sh").arg(test).current_dir(place.path("clone")).output().unwrap().status.success()
}

#[test]
fn cem_accepts_what_the_fake_agent_cites() {
    let (place, tasks) = tasks();
    let mut hits = 0;
    for (task, patch) in &tasks {
        check_out_base(&place, task);
        let parsed = cem::Patch::parse(patch).unwrap();
        let hunk = parsed.hunks().next().unwrap();
        let prompt = format!("Hunks:\n1. {} {}\n", hunk.path(), hunk.header());
        let reply = ask(&place, "testdata/fake-agent.sh", &prompt);
        let block: Value =
            serde_json::from_str(reply.trim_matches(|c| c != '{' && c != '}')).unwrap();
        let cited = block["citations"].as_array().unwrap().iter().map(|citation| {
            let [hunk, path, lines, relation] =
                ["hunk", "path", "lines", "relation"].map(|key| citation[key].as_str().unwrap());
            cem::Citation { hunk, path, lines, relation }
        });
        let cited: Vec<_> = cited.collect();
        let (clone, base) = (place.path("clone"), task.base_commit.to_string());
        let prepared = cem::Engine::built_in().prepare(&clone, &base, patch).unwrap();
        assert_eq!(prepared.replay(&clone, &cited).unwrap().accepted, 2, "{reply}");
        hits += usize::from(task.gold.paths.iter().any(|path| path == cited[1].path));
    }
    assert_eq!((hits, tasks.len()), (9, 14));
}

#[test]
fn the_hidden_tests_tell_the_base_the_change_and_the_two_skills_apart() {
    let (place, tasks) = tasks();
    let careful = fs::read_to_string(project("testdata/implement/careful.md")).unwrap();
    let mut passed = [0; 4];
    for (task, _) in &tasks {
        let commit = task.commit.to_string();
        let message = place.git("clone", "log", &["-1", "--format=%B", &commit]);
        let hidden = task.gold.paths.last().unwrap();
        for (arm, passed) in ["nothing", "hasty", "careful", "true fix"].iter().zip(&mut passed) {
            check_out_base(&place, task);
            match *arm {
                "nothing" => {}
                "true fix" => drop(place.git("clone", "checkout", &[&commit, "--", "lib"])),
                skill => {
                    let instructions = if skill == "careful" { careful.as_str() } else { "" };
                    ask(&place, "testdata/implement/agent.sh", &format!("{instructions}{message}"));
                    let own = place.git("clone", "ls-files", &["--others"]);
                    assert!(passes(&place, own.trim()), "{skill} fails its own test of {message}");
                }
            }
            place.git("clone", "checkout", &[&commit, "--", hidden]);
            *passed += usize::from(passes(&place, hidden));
        }
    }
    assert_eq!(passed, [0, 7, 13, 14]);
}
