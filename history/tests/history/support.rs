//! Builds histories, and selects from them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use history::{
    Repository,
    git::Git,
    select::{self, Request, Selection},
};
use tempfile::TempDir;
use trial::{Kind, Partition, Rule, RuleName};

/// A history under construction. Commits are numbered from 1, and each follows the one before it
/// unless [`Self::parents`] says otherwise.
#[derive(Default)]
pub struct Script {
    stream: Vec<u8>,
    commits: usize,
}

impl Script {
    pub fn commit(&mut self, message: &str) -> &mut Self {
        self.commit_at(1_700_000_000 + self.commits, message)
    }

    pub fn commit_at(&mut self, time: usize, message: &str) -> &mut Self {
        self.commits += 1;
        let committer = format!("committer Sample <sample@example.invalid> {time} +0900");
        self.line(format!("commit refs/heads/main\nmark :{}\n{committer}", self.commits));
        self.data(message.as_bytes())
    }

    pub fn parents(&mut self, parents: &[usize]) -> &mut Self {
        for (index, parent) in parents.iter().enumerate() {
            self.line(format!("{} :{parent}", if index == 0 { "from" } else { "merge" }));
        }
        self
    }

    pub fn put(&mut self, path: impl AsRef<[u8]>, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.put_as("100644", path, bytes)
    }

    pub fn put_as(
        &mut self,
        mode: &str,
        path: impl AsRef<[u8]>,
        bytes: impl AsRef<[u8]>,
    ) -> &mut Self {
        self.line([format!("M {mode} inline ").as_bytes(), path.as_ref()].concat());
        self.data(bytes.as_ref())
    }

    /// Writes `NAME.go` with three hunks' difference between versions, its test, and a note.
    pub fn change(&mut self, name: &str, version: usize) -> &mut Self {
        self.put(format!("{name}.go"), code(version))
            .put(format!("{name}_test.go"), format!("test {version}\n"))
            .put("NEWS", format!("{name} {version}\n"))
    }

    pub fn line(&mut self, line: impl AsRef<[u8]>) -> &mut Self {
        self.stream.extend([line.as_ref(), b"\n"].concat());
        self
    }

    fn data(&mut self, bytes: &[u8]) -> &mut Self {
        self.line(format!("data {}", bytes.len())).line(bytes)
    }

    pub fn build(&self) -> Place {
        let place = Place::new();
        place.git("", "init", &["-q", "-b", "main", "project"]);
        let import = Git::new("fast-import").current_dir(place.path("project"));
        import.args(["--quiet", "--force"]).feed(&self.stream).unwrap();
        place
    }
}

/// A first commit and `count` candidates after it.
pub fn candidates(count: usize) -> Script {
    let mut script = Script::default();
    for version in 0..=count {
        script.commit(&format!("Change {version}")).change("pkg/a", version);
    }
    script
}

pub fn code(version: usize) -> String {
    let part =
        |part| format!("func f{part}() {{\n\t1\n\t2\n\t3\n\tv = {version}\n\t4\n\t5\n\t6\n}}\n");
    [0, 1, 2].map(part).concat()
}

/// A scratch folder, with the history in `project`.
pub struct Place(TempDir);

impl Place {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    pub fn open(&self, name: &str) -> Repository {
        Repository::open(&self.path(name)).unwrap()
    }

    pub fn git(&self, dir: &str, verb: &'static str, args: &[&str]) -> String {
        let git = Git::new(verb).current_dir(self.path(dir)).env("GIT_ALLOW_PROTOCOL", "file");
        let git = git.env("GIT_NO_LAZY_FETCH", "0");
        String::from_utf8(git.args(args).output().unwrap()).unwrap()
    }

    /// Clones `project` as over a network, so that `--depth` and `--filter` apply.
    pub fn clone_as(&self, name: &str, option: &str) -> Repository {
        self.git("project", "config", &["uploadpack.allowFilter", "true"]);
        self.git("", "clone", &["-q", "--no-local", "--no-checkout", option, "project", name]);
        self.open(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }
}

pub fn request(name: RuleName, kind: Kind) -> Request {
    Request {
        rule: Rule::new(name, kind),
        since: None,
        exclude: None,
        limit: None,
        seed: "seed".to_owned(),
        partition: Partition::Pilot,
        name: "project".to_owned(),
    }
}

pub fn review_with(repository: &Repository, request: &Request) -> Result<Selection, select::Error> {
    select::review(repository, request, &cem::Engine::built_in())
}

pub fn review(repository: &Repository) -> Selection {
    review_with(repository, &request(RuleName::Auto, Kind::Review)).unwrap()
}

/// A path within this project.
pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}
