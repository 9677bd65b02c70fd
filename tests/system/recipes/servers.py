"""Clusters of one node, on the loopback. Their processes end with the test's PID namespace."""

import json
import subprocess
import time
from pathlib import Path

Variables = dict[str, str]

SLURM_CONF = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 Gres=gpu:1
PartitionName=all Nodes=ALL Default=YES
"""


def start(folder: Path, variables: Variables, *command: str) -> None:
    with (folder / "servers.log").open("a") as log:
        subprocess.run(["setsid", "--fork", *command], cwd=folder, env=variables, stdout=log, stderr=log)


def wait_for(words: str, folder: Path, variables: Variables, *command: str) -> None:
    deadline = time.monotonic() + 60
    while words not in subprocess.run(command, env=variables, capture_output=True, text=True).stdout:
        if time.monotonic() > deadline:
            raise TimeoutError(f"{command} never said {words}\n{(folder / 'servers.log').read_text()[-4000:]}")
        time.sleep(0.3)


def start_kubernetes(folder: Path, variables: Variables) -> Path:
    """Starts an API server, without a kubelet, and returns its kubeconfig."""
    subprocess.run(["openssl", "genrsa", "-out", folder / "accounts.key"], check=True, capture_output=True)
    (folder / "tokens.csv").write_text("test,test,1,system:masters\n")
    start(folder, variables, "etcd", "--data-dir=/run/etcd")
    options = """--etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --advertise-address=127.0.0.1
        --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24 --cert-dir=certificates
        --token-auth-file=tokens.csv --disable-admission-plugins=ServiceAccount --service-account-issuer=test
        --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key"""
    start(folder, variables, "kube-apiserver", *options.split())

    cluster = {"server": "https://127.0.0.1:6443", "certificate-authority": "certificates/apiserver.crt"}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": "test"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    path = folder / "kubeconfig"
    path.write_text(json.dumps(config))
    wait_for("Active", folder, variables, "kubectl", f"--kubeconfig={path}", "get", "namespace", "default")
    return path


def start_slurm(folder: Path, variables: Variables, unpacked: Path) -> Path:
    """Returns the slurm.conf. The node has one made-up GPU."""
    # Slurm knows its own files by their installed paths. The names are those of Debian's alternatives.
    for program in unpacked.glob("usr/*bin/*-wlm"):
        link = folder / "links" / program.relative_to(unpacked / "usr").with_name(program.name.removesuffix("-wlm"))
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(program.name)
    layers = f"lowerdir={folder}/links:{unpacked}/usr:/usr"
    subprocess.run(["mount", "-t", "overlay", "-o", layers, "none", "/usr"], check=True)

    path = folder / "slurm.conf"
    path.write_text(SLURM_CONF.format(folder=folder))
    (folder / "gres.conf").write_text("Name=gpu File=/dev/zero\n")
    variables = {**variables, "SLURM_CONF": str(path)}
    start(folder, variables, "slurmctld", "-D")
    start(folder, variables, "slurmd", "-D")
    wait_for("idle", folder, variables, "sinfo")
    return path
