"""Both ways to install give a binary that needs nothing from the checkout."""

import json
import os
import re
import shutil
from pathlib import Path

from support import PROJECT, contained, downloading, run

# Makes a repository that has nothing to do with the sample, and runs a trial on it.
ELSEWHERE = r"""
set -eu
cd /tmp
export HOME=/tmp/home XDG_CACHE_HOME=/tmp/cache
$1 demo --output review >&2
$1 demo --kind implement --output implement >&2
git init -q other
mkdir other/src other/tests
for n in 0 1 2 3 4 5 6; do
    for file in src/a src/b src/c tests/test_a; do echo "v$n = $n" >>other/$file.py; done
    git -C other add .
    git -C other -c user.name=Sample -c user.email=sample@example.invalid commit -qm "Add v$n"
done
$1 select --repo other --seed s --limit 5 --output tasks >&2
$1 run --tasks tasks/tasks.json --history other --agent-command review/fake-agent.sh
"""


def works_alone(binary: Path, image: str) -> None:
    """In a container, where no source tree is to be found."""
    installed = "/usr/local/sbin/installed"
    mount = ("-v", f"{binary}:{installed}:ro")
    report = json.loads(contained(image, "sh", "-c", ELSEWHERE, "sh", installed, options=mount))
    assert report["repository"] == "other"
    assert report["summary"]["pairs_scored"] == 5
    assert report["summary"]["mean_miss"]["control"] == 0


def names_its_commit(binary: Path) -> None:
    commit = run("git", "rev-parse", "--short=12", "HEAD", cwd=PROJECT, env=os.environ).strip()
    version = run(binary, "--version")
    assert f"(commit {commit}" in version
    assert re.findall(r"(?m)^(\w+) \S+$", version) == ["protocol", "manifest", "journal", "report"]


def test_the_tarball_is_whole(tarball: Path, release: Path) -> None:
    assert run("sha256sum", "-c", "SHA256SUMS", cwd=tarball.parent) == f"{tarball.name}: OK\n"
    for name in (
        "man/man1/cem-trial.1",
        "man/man1/cem-trial-worker.1",
        "bash-completion/completions/cem-trial",
        "fish/vendor_completions.d/cem-trial.fish",
        "zsh/site-functions/_cem-trial",
    ):
        assert "worker" in (release / "share" / name).read_text()


def test_every_version_agrees(binary: Path, release: Path) -> None:
    names_its_commit(binary)
    version = run(binary, "--version").split()[1]
    assert f"\n## {version}\n" in (release / "CHANGELOG.md").read_text()
    assert f"\nversion: {version}\n" in (release / "deploy/helm/Chart.yaml").read_text()


def test_the_tarballs_binary_works_alone(binary: Path, script_image: str) -> None:
    works_alone(binary, script_image)


def test_cargo_install_from_git_works_alone(script_image: str, tmp_path: Path) -> None:
    source = tmp_path / "source"
    run("git", "clone", "--quiet", PROJECT, source, env=os.environ)
    # The release's libraries are compiled there already.
    target = os.environ.get("CARGO_TARGET_DIR", PROJECT / "target")
    install = ("cargo", "install", "--locked", "--git", source.as_uri(), "cem-trial")
    # Cargo's own git can't fetch from a shallow clone.
    env = os.environ | {"CARGO_NET_GIT_FETCH_WITH_CLI": "true"}
    # Cargo would take either source's build of the binary for the other's.
    forget = ("cargo", "clean", "--release", "--package", "cem-trial", "--target-dir", target)
    run(*forget, env=env, cwd=PROJECT)
    folders = ("--root", tmp_path, "--target-dir", target)
    downloading(lambda: run(*install, *folders, env=env, timeout=2400))
    run(*forget, env=env, cwd=PROJECT)
    shutil.rmtree(source)
    names_its_commit(tmp_path / "bin/cem-trial")
    works_alone(tmp_path / "bin/cem-trial", script_image)
