"""Workers outside containers: the systemd unit, and the Slurm script."""

import json
import subprocess
from pathlib import Path

from support import CLEAN, run, sample_coordinator


def test_systemd_accepts_the_unit(release: Path, tmp_path: Path) -> None:
    # It wants the program and its manual to exist.
    unit = tmp_path / "cem-trial-worker.service"
    text = (release / "deploy/systemd" / unit.name).read_text()
    unit.write_text(text.replace("=/usr/local/bin/", f"={release}/bin/"))
    verify = ("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", unit)
    verified = subprocess.run(verify, env=CLEAN, capture_output=True, text=True, timeout=120)
    assert verified.returncode == 0, verified.stderr
    # An unknown setting is only a warning.
    assert unit.name not in verified.stderr


def test_the_slurm_script_works_a_run_and_ends(
    release: Path, binary: Path, sample: Path, tmp_path: Path
) -> None:
    run(binary, "certs", "--output", tmp_path)
    env = {
        "HOME": str(tmp_path),
        "PATH": f"{binary.parent}:{CLEAN['PATH']}",
        "TMPDIR": str(tmp_path),
    }
    env |= {"SLURM_CPUS_PER_TASK": "2", "SLURMD_NODENAME": "node", "SLURM_JOB_ID": "7"}
    script = release / "deploy/slurm/workers.sbatch"
    with sample_coordinator(binary, sample, tmp_path) as address:
        run("sh", script, address, tmp_path / "worker", env=env, timeout=180)
    lanes = json.loads((tmp_path / "report.json").read_text())["lanes"]
    assert {lane["worker"] for lane in lanes} == {"node-7"}
