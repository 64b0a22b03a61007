#!/usr/bin/env python3
"""Speaks as much of corvint's documented command line as a trial uses. It is not corvint.

As it stands it is the `cem/0.1` generation; a copy with SPEC changed is `cem/1.0`. It keeps the
demands that a caller could get wrong, and checks little else. Citing the path `crash` kills it.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any, NoReturn

Json = dict[str, Any]
Flags = dict[str, str]

SPEC = "cem/0.1"
STABLE = SPEC.endswith("1.0")
MAP = ".corvint/change.cem.json"
PATCH_CACHE = Path(".git/corvint/change.patch")
RELATIONS = "specification decision test-claim implementation call-site dependency incident"


def refuse(code: str) -> NoReturn:
    print(
        json.dumps({"code": code, "error": f"refused in {Path.cwd()}", "ok": False}),
        file=sys.stderr,
    )
    sys.exit(2)


def git(*args: str, code: str = "git-read-failed") -> bytes:
    done = subprocess.run(
        ["git", "-c", "core.quotepath=false", *args], capture_output=True, check=False
    )
    return done.stdout if done.returncode == 0 else refuse(code)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def content_id(kind: str, identity: Json) -> str:
    canonical = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"{kind}:sha256:{digest(canonical.encode())}"


def inside(path: str) -> Path:
    if os.path.isabs(path) or ".git" in Path(path).parts:
        refuse("invalid-arguments")
    Path(path).parent.mkdir(exist_ok=True)
    return Path(path).absolute()


def save(path: str, evidence_map: Json) -> Json:
    text = json.dumps(
        evidence_map, sort_keys=True, ensure_ascii=False, indent=None if STABLE else 2
    )
    inside(path).write_bytes(f"{text}\n".encode())
    return {"map": str(inside(path))}


def new_map(base: str, patch: bytes) -> Json:
    hunks = []
    for group in re.split(rb"(?m)^diff --git .*\n", patch):
        head, *sections = re.split(rb"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@.*\n", group)
        sides = re.findall(r"(?m)^(?:---|\+\+\+) (?:[ab]/(.*)|/dev/null)$", head.decode())
        for at in range(0, len(sections), 5):
            old, new = (
                {"start": int(sections[i]), "count": int(sections[i + 1] or 1)}
                for i in (at, at + 2)
            )
            ranges = {"oldRange": old, "newRange": new}
            paths = {"oldPath": sides[0] or None, "newPath": sides[1] or None}
            hunk_id = content_id(
                "hunk", {"contentSha256": digest(sections[at + 4]), **ranges, **paths}
            )
            unknown: Json = {"disposition": "unknown", "reason": "no-evidence", "basis": []}
            hunks.append({"id": hunk_id, "path": sides[1] or sides[0], **ranges, **unknown})
    if not hunks:
        refuse("malformed-patch")
    commit = git("rev-parse", "--verify", f"{base}^{{commit}}").decode().strip()
    fields: Json = {"spec": SPEC, "baseRevision": commit, "patchSha256": digest(patch)}
    return fields | {"evidence": [], "hunks": hunks} | ({"excludedPath": MAP} if STABLE else {})


def worklist(evidence_map: Json) -> list[Json]:
    return [
        {"selector": n, "path": hunk["path"]} for n, hunk in enumerate(evidence_map["hunks"], 1)
    ]


def begin(flags: Flags) -> Json:
    return save(
        flags["--output"], new_map(flags.get("--base", "HEAD"), Path(flags["--patch"]).read_bytes())
    )


def prepare(flags: Flags) -> Json:
    if not STABLE or Path(MAP).exists():
        refuse("invalid-arguments")
    options = ["--full-index", "--no-renames", "--no-indent-heuristic", "--diff-algorithm=myers"]
    patch = git("diff", *options, flags["--base"], flags["--target"])
    PATCH_CACHE.parent.mkdir(exist_ok=True)
    PATCH_CACHE.write_bytes(patch)
    evidence_map = new_map(flags["--base"], patch)
    return save(MAP, evidence_map) | {"worklist": worklist(evidence_map)}


def cite(flags: Flags) -> Json:
    evidence_map = json.loads(inside(flags["--map"]).read_bytes())
    path, hunks = flags["--evidence-path"], evidence_map["hunks"]
    if path == "crash":
        os.kill(os.getpid(), 9)
    span = re.fullmatch(r"(\d+):(\d+)", flags["--lines"])
    numbers = [str(n + 1) for n in range(len(hunks))]
    if not span or flags["--relation"] not in RELATIONS.split() or flags["--hunk"] not in numbers:
        refuse("invalid-arguments")
    name = f"{evidence_map['baseRevision']}:{path}"
    lines = git("cat-file", "blob", name, code="missing-evidence").splitlines(keepends=True)
    if int(span[2]) > len(lines):
        refuse("line-range-out-of-range")
    if not PATCH_CACHE.exists() or digest(PATCH_CACHE.read_bytes()) != evidence_map["patchSha256"]:
        refuse("patch-digest-mismatch")
    item = {"id": content_id("evidence", {"path": path, "lines": span[0]}), "path": path}
    evidence_map["evidence"].append(item)
    hunk = hunks[int(flags["--hunk"]) - 1]
    hunk["basis"].append({"evidenceId": item["id"], "relation": flags["--relation"]})
    hunk.update(disposition="supported", reason="evidence-backed")
    return save(flags["--map"], evidence_map)


def read(verb: str, flags: Flags) -> Json:
    evidence_map = json.loads(inside(flags["--map"]).read_bytes())
    if flags["--expected-base"] != evidence_map["baseRevision"]:
        refuse("base-revision-mismatch")
    envelope: Json = {"map": str(inside(flags["--map"]))}
    if STABLE:
        git("cat-file", "commit", flags["--target"])
        if "--patch" in flags or flags["--artifacts"] != os.getcwd():
            refuse("invalid-arguments")
        envelope["state"] = "accepted"
        envelope["stableVerification"] = {"outcome": "ACCEPT", "hunks": evidence_map["hunks"]}
    else:
        if digest(Path(flags["--patch"]).read_bytes()) != evidence_map["patchSha256"]:
            refuse("patch-digest-mismatch")
        kinds = [hunk["disposition"] for hunk in evidence_map["hunks"]]
        counts = {kind: kinds.count(kind) for kind in ("supported", "unknown", "mechanical")}
        envelope.update(
            patch=flags["--patch"], state="ready-for-ci", worklist=worklist(evidence_map)
        )
        envelope["counts"] = counts | {"total": len(kinds)}
    if verb == "report":
        text = f"# Stand-in report\n\nRoot: {os.getcwd()}\nTarget: {flags.get('--target')}\n"
        inside(flags["--output"]).write_bytes(text.encode())
    return envelope


def context(flags: Flags) -> Json:
    """Suggests the tracked files whose names start like the subject's, and the subject too."""
    subject, tracked = flags["--subject"], git("ls-files", "-z").decode().split("\0")
    if subject not in tracked:
        refuse("invalid-arguments")
    found = [path for path in tracked if Path(path).name.startswith(Path(subject).stem)]
    evidence = [{"reason": "shares its stem"}]
    results = [{"id": path, "kind": "pair", "evidence": evidence} for path in found]
    return {"results": results[: int(flags["--limit"])]}


def main(args: list[str]) -> None:
    if args == ["--version"]:
        print("Corvint 0.0.0-stand-in (build 0)")
        return
    root, args = args[1], args[2 + (args[2] == "cem") :]
    os.chdir(root)
    if root != os.getcwd() or Path(".git/objects/info/alternates").exists():
        refuse("invalid-arguments")
    verb, flags = args[0], dict(zip(args[1::2], args[2::2], strict=True))
    verbs = {"begin": begin, "prepare": prepare, "cite": cite, "context": context}
    envelope = verbs[verb](flags) if verb in verbs else read(verb, flags)
    print(json.dumps({"ok": True, "tool": f"cem-{verb}", **envelope}, sort_keys=True))


if __name__ == "__main__":
    main(sys.argv[1:])
