"""A real Kubernetes API server on loopback, with no nodes."""

import secrets
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

PROGRAMS = ("etcd", "kube-apiserver", "kubectl", "openssl")
HOST = "127.0.0.1"


@contextmanager
def api_server(folder: Path) -> Iterator[list[str]]:
    """Yields the kubectl command that reaches it."""
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(3)]
        store, peers, port = (server.getsockname()[1] for server in servers)
    token, key = secrets.token_hex(), folder / "accounts.key"
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", key, "2048"], check=True, capture_output=True)
    etcd = {
        "data-dir": folder / "etcd",
        "listen-client-urls": f"http://{HOST}:{store}",
        "advertise-client-urls": f"http://{HOST}:{store}",
        "listen-peer-urls": f"http://{HOST}:{peers}",
    }
    api = {
        "etcd-servers": f"http://{HOST}:{store}",
        "bind-address": HOST,
        "advertise-address": HOST,
        "endpoint-reconciler-type": "none",
        "secure-port": port,
        "cert-dir": folder,
        "token-auth-file": folder / "tokens.csv",
        "authorization-mode": "RBAC",
        "service-account-issuer": "light",
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
        "disable-admission-plugins": "ServiceAccount",  # no controller makes the default one
    }
    client = {
        "kubeconfig": "/dev/null",
        "cache-dir": folder / "cache",
        "server": f"https://{HOST}:{port}",
        "certificate-authority": folder / "apiserver.crt",
        "token": token,
    }
    with ExitStack() as stack, open(folder / "log", "w") as log:
        for command in (_command("etcd", etcd), _command("kube-apiserver", api)):
            process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(process.kill)
        kubectl, deadline = _command("kubectl", client), time.monotonic() + 120
        while subprocess.run([*kubectl, "get", "ns", "default"], capture_output=True).returncode:
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The API server did not start. See {log.name}")
            time.sleep(0.5)
        yield kubectl


def _command(program: str, options: dict[str, object]) -> list[str]:
    return [program, *(f"--{name}={value}" for name, value in options.items())]
