"""The Dockerfile's own Rust build, which a release's prebuilt binary passes over."""

import os
import shutil
from pathlib import Path

import pytest
from support import PROJECT, build, contained, run

pytestmark = pytest.mark.on_request

# Stands in for Rust's public image, with this host's toolchain.
RUST = """
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates gcc git libc6-dev
COPY toolchain /usr/local
"""


def test_a_checkout_builds_into_an_image(base_image: str, tmp_path: Path) -> None:
    context, checkout = tmp_path / "rust", tmp_path / "checkout"
    sysroot = Path(run("rustc", "--print", "sysroot", env=os.environ).strip())
    for name in ("bin", "lib"):
        shutil.copytree(sysroot / name, context / "toolchain" / name)
    (context / "Dockerfile").write_text(RUST)
    rust = build("rust", base_image, context)

    run("git", "clone", "--quiet", PROJECT, checkout, env=os.environ)
    options = ("-f", checkout / "deploy/Dockerfile", f"--build-arg=BUILD_IMAGE={rust}")
    image = build("from-source", base_image, *options, "--target=script", checkout)
    commit = run("git", "rev-parse", "--short=12", "HEAD", cwd=checkout).strip()
    assert f"(commit {commit})" in contained(image, "cem-trial", "--version")
    assert "No lane errored" in contained(image, "cem-trial", "demo")
