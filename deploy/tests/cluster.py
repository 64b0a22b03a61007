"""A real Kubernetes, in namespaces of its own, so that it reaches nothing and is easily ended."""

import json
import secrets
import subprocess
from pathlib import Path
from typing import Any

from support import CLEAN, Word, run, until

# On the cluster's own loopback device, where its pods can reach it too.
ADDRESS = "192.0.2.1"
NAMESPACE = "trials"


class Cluster:
    def __init__(self, home: Path, chart: Path) -> None:
        self.home, self.chart = home, chart
        self.config = home / "kubeconfig"
        self.env = CLEAN | {"HOME": str(home), "KUBECONFIG": str(self.config)}
        # It ends when its stdin closes, and takes every process in its namespaces with it.
        unshare = ("unshare", "--net", "--pid", "--fork", "--mount-proc", "--kill-child")
        self.holder = subprocess.Popen((*unshare, "tini", "cat"), env=CLEAN, stdin=subprocess.PIPE)
        self.daemons: list[subprocess.Popen[bytes]] = []
        first = until("the namespaces", lambda: run("pgrep", "-P", str(self.holder.pid)).strip())
        self.enter = ("nsenter", "--target", first, "--net", "--pid", "--mount")

    def close(self) -> None:
        self.holder.communicate(timeout=120)
        for daemon in self.daemons:
            daemon.wait(timeout=120)

    def run(self, *command: Word, stdin: str = "", exits: int = 0) -> str:
        return run(*self.enter, *command, env=self.env, stdin=stdin, exits=exits)

    def start(self, program: str, *flags: Word) -> None:
        with open(self.home / f"{program}.log", "wb") as log:
            command = (*self.enter, program, *flags)
            self.daemons.append(subprocess.Popen(command, env=self.env, stdout=log, stderr=log))

    def write(self, name: str, content: Any) -> Path:
        (self.home / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return self.home / name

    def get(self, kind: str, component: str = "") -> list[Any]:
        label = f"app.kubernetes.io/component={component}" if component else ""
        return list(json.loads(self.run("kubectl", "get", kind, "-l", label, "-o=json"))["items"])

    def helm(self, values: dict[str, Any], exits: int = 0) -> str:
        install = ("helm", "upgrade", "--install", "trial", self.chart, "--values=-")
        return self.run(*install, stdin=json.dumps(values), exits=exits)

    def start_control_plane(self) -> None:
        """Leaves a namespace that enforces the `restricted` Pod Security Standard."""
        self.run("ip", "link", "set", "lo", "up")
        self.run("ip", "address", "add", f"{ADDRESS}/32", "dev", "lo")
        token, key = secrets.token_hex(), self.home / "accounts.key"
        run("openssl", "genrsa", "-out", key, "2048")
        server = {"server": f"https://{ADDRESS}:6443", "insecure-skip-tls-verify": True}
        context = {"cluster": "test", "user": "test", "namespace": NAMESPACE}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": context}],
            "current-context": "test",
        }
        self.write(self.config.name, config).chmod(0o600)
        tokens = self.write("tokens.csv", f"{token},test,test,system:masters\n")

        # A sync that waits for a busy disk would time a request out.
        self.start("etcd", f"--data-dir={self.home}/etcd", "--unsafe-no-fsync")
        self.start(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--advertise-address={ADDRESS}",
            f"--cert-dir={self.home}",
            f"--token-auth-file={tokens}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-account-issuer=https://cluster.invalid",
            "--service-cluster-ip-range=198.51.100.0/24",
            "--kubelet-preferred-address-types=InternalIP",
        )
        until("the API server", lambda: self.run("kubectl", "get", "--raw=/readyz") == "ok")
        self.start(
            "kube-controller-manager",
            *self.client_flags(),
            f"--flex-volume-plugin-dir={self.home}/plugins",
        )
        # Labelled from its birth, or admission could go by a cached namespace without the label.
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        metadata = {"name": NAMESPACE, "labels": labels}
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
        self.run("kubectl", "create", "-f", "-", stdin=json.dumps(namespace))
        until("the controllers", lambda: self.get("serviceaccounts"))

    def client_flags(self) -> tuple[str, ...]:
        return (f"--kubeconfig={self.config}", "--leader-elect=false", "--secure-port=0")
