//! Opening repositories of every layout, and reading their files.

use std::{fs, os::unix::fs::lchown, path::Path};

use history::{
    Error, File, Mode, Repository,
    git::{Git, GitError},
};

use crate::support::{Place, Script, candidates, review};

#[test]
fn every_layout_gives_the_same_name_and_selection() {
    let place = candidates(4).build();
    place.git("", "clone", &["-q", "--bare", "project", "bare/project.git"]);
    place.git("", "clone", &["-q", "--shared", "project", "a:b/project"]);
    place.git("project", "worktree", &["add", "-q", "--detach", "../linked"]);
    let expected = review(&place.open("project")).manifest;
    for layout in ["project/.", "project/.git", "bare/project.git", "a:b/project", "linked"] {
        let repository = place.open(layout);
        assert_eq!(repository.name(), "project", "{layout}");
        assert_eq!(review(&repository).manifest, expected, "{layout}");
    }
}

/// Threads that race to load an index miss an object about once in a thousand starts.
#[test]
fn every_index_is_loaded_before_threads_share_the_repository() {
    let place = candidates(1).build();
    place.git("project", "repack", &["-adq"]);
    place.git("project", "config", &["user.name", "Sample"]);
    place.git("project", "config", &["user.email", "sample@example.invalid"]);
    place.git("project", "commit", &["-q", "--allow-empty", "-m", "Make a second pack"]);
    place.git("project", "repack", &["-dq"]);
    let store = place.open("project").gix().objects.store_ref().metrics();
    assert_eq!((store.known_reachable_indices, store.open_reachable_indices), (2, 2));
}

#[test]
fn directories_cover_every_work_tree_and_lender() {
    let place = candidates(1).build();
    place.git("project", "worktree", &["add", "-q", "--detach", "../linked"]);
    place.git("", "clone", &["-q", "--shared", "project", "borrower"]);
    let directories = |name| place.open(name).directories();
    assert_eq!(directories("linked"), ["linked", "project"].map(|name| place.path(name)));
    assert_eq!(directories("project/.git"), directories("linked"));
    assert_eq!(directories("borrower"), ["borrower", "linked", "project"].map(|n| place.path(n)));
}

#[test]
fn settings_attributes_grafts_and_replacements_change_nothing() {
    let mut script = candidates(4);
    script.commit("Add attributes").put(".gitattributes", "*.go -diff\n");
    let place = script.build();
    let expected = review(&place.open("project")).manifest;
    assert_eq!(expected.population, 4);

    place.git("project", "reset", &["-q", "--hard"]);
    place.write("project/.git/info/grafts", &place.git("project", "rev-parse", &["HEAD~1"]));
    place.git("project", "replace", &["--graft", "HEAD~2"]);
    place.write("project/.git/info/attributes", "*.go binary\n");
    place.git("project", "config", &["diff.default.xfuncname", "^\t1"]);
    place.git("project", "config", &["core.bigFileThreshold", "1"]);
    place.git("project", "config", &["core.useReplaceRefs", "true"]);
    assert_eq!(review(&place.open("project")).manifest, expected);
}

#[test]
fn refs_in_a_reftable_are_read() {
    let place = candidates(2).build();
    let clone = Git::new("clone").current_dir(place.path("")).env("GIT_ALLOW_PROTOCOL", "file");
    if clone.args(["-q", "--ref-format=reftable", "project", "table"]).output().is_err() {
        return println!("skipped: this git has no reftable");
    }
    assert_eq!(review(&place.open("table")).manifest.population, 2);
}

#[test]
fn another_users_repository_is_read() {
    fn give_away(path: &Path) -> std::io::Result<()> {
        lchown(path, Some(54_321), None)?;
        fs::read_dir(path).into_iter().flatten().try_for_each(|entry| give_away(&entry?.path()))
    }
    let place = candidates(2).build();
    if give_away(&place.path("project")).is_err() {
        return println!("skipped: only root can give a folder away");
    }
    assert_eq!(review(&place.open("project")).manifest.population, 2);
}

#[test]
fn what_is_no_usable_repository_is_refused_by_name() {
    let place = Place::new();
    place.git("", "init", &["-q", "--object-format=sha256", "wide"]);
    place.git("", "init", &["-q", "empty"]);
    place.write("empty/folder/file", "");
    let refusal = |name| Repository::open(&place.path(name)).err().unwrap();
    assert!(matches!(refusal("absent"), Error::Open { .. }));
    assert!(matches!(refusal("empty/folder"), Error::NotARepository(_)));
    assert!(matches!(refusal("wide"), Error::Sha256(_)), "{}", refusal("wide"));
    assert!(matches!(place.open("empty").resolve("HEAD"), Err(Error::UnknownRevision { .. })));
}

#[test]
fn a_failed_command_gives_its_stderr() {
    let failed = candidates(0).build().open("project").git("cat-file").args(["-p", "x"]).output();
    assert!(
        matches!(failed, Err(GitError::Failed { stderr, .. }) if stderr.contains("object name"))
    );
}

#[test]
fn files_keep_their_modes_and_bytes() {
    let mut script = Script::default();
    script.commit("Start").put("t/é b", "x\r\n").put_as("100755", "t/a/run", "").put("u", "");
    script.put_as("120000", "t/link", "../u").line(format!("M 160000 {} t/sub", "1".repeat(40)));
    let place = script.build();
    let repository = place.open("project");
    let head = repository.resolve("HEAD").unwrap();
    let file =
        |path: &str, mode, bytes: &str| File { path: path.into(), mode, bytes: bytes.into() };
    let expected = [
        file("t/a/run", Mode::Executable, ""),
        file("t/link", Mode::Symlink, "../u"),
        file("t/é b", Mode::Regular, "x\r\n"),
    ];
    for file in expected {
        assert_eq!(repository.file(head, &file.path).unwrap(), Some(file));
    }
    for path in ["t", "t/sub", "t/sub/x", "u/x", "absent", "t/link/x", ""] {
        assert_eq!(repository.file(head, path).unwrap(), None, "{path}");
    }
}
