"""Runs the files of tools/recipes with their own tools. Start it through in-namespaces."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import unittest
from pathlib import Path
from typing import Any

from tests.system.install.installation import Installation, installed, plain_environment, run_cases
from tests.system.matrix.releases import fetch
from tests.system.recipes import servers

RECIPES = Path("tools/recipes").resolve()
JOB = ("braid", "try", "--as-is", "-b", "64K", "-e", "64K", "-n", "1", "-w", "0")
CARRIED = "# Braid carried"


class RecipesTest(unittest.TestCase):
    braid: Installation
    tools: Path

    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="braid-recipe-"))
        self.addCleanup(shutil.rmtree, self.folder, ignore_errors=True)  # servers may still write there
        self.variables = plain_environment(
            HOME=str(self.folder),
            PATH=f"{self.folder}:{self.braid.command.parent}:{os.environ['PATH']}",
            LD_LIBRARY_PATH=str(self.braid.plugin.parent),  # stands in for a folder that the loader searches
            BRAID_NCCL=str(fetch("2.28.9")),
            NCCL_IB_DISABLE="1",
        )

    def call(self, *command: str | Path, given: str = "", status: int = 0, **more: str) -> str:
        """Returns the output, and after a failure also stderr. Files, because daemons keep a pipe open."""
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            variables = {**self.variables, **more}
            result = subprocess.run(
                command, cwd=self.folder, env=variables, input=given.encode(), stdout=out, stderr=err, timeout=120
            )
            out.seek(0)
            err.seek(0)
            printed, complaints = out.read(), err.read()
        self.assertEqual(result.returncode, status, f"{command}\n{printed}{complaints}")
        return printed + complaints if status else printed

    def stand_in(self, name: str, text: str) -> None:
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(0o755)

    def tarball_layout(self) -> Path:
        top = self.folder / "braid-nccl-0-linux"
        shutil.copytree(self.braid.command.parent, top / "bin")
        shutil.copytree(self.braid.plugin.parent, top / "lib")
        return top

    def small_root(self) -> Path:
        root = self.folder / "root"
        for name in ("bin", "etc", "tmp", "dev", "proc", "sys", "opt/braid"):
            (root / name).mkdir(parents=True)
        shutil.copy("/bin/busybox", root / "bin")
        self.call("chroot", root, "/bin/busybox", "--install", "-s", "/bin")
        return root

    def pod_specs(self, manifest: Path) -> list[Any]:
        """Of a PyTorchJob. kubectl reads the YAML, as it would for a user."""
        job = json.loads(self.call("kubectl", "label", "--local", "-f", manifest, "a=b", "-o", "json"))
        return [replica["template"]["spec"] for replica in job["spec"]["pytorchReplicaSpecs"].values()]

    def test_kubernetes_admits_the_pods_at_the_baseline_level(self) -> None:
        self.variables["KUBECONFIG"] = str(servers.start_kubernetes(self.folder, self.variables))
        self.call("kubectl", "label", "namespace", "default", "pod-security.kubernetes.io/enforce=baseline")
        create = ("kubectl", "create", "--dry-run=server", "--validate=strict", "-f")
        self.call(*create, RECIPES.parent / "reducer/kubernetes.yaml")
        specs = self.pod_specs(RECIPES / "pytorchjob.yaml")
        self.assertEqual(len(specs), 2)
        for spec in specs:
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "train"}, "spec": spec}
            self.call(*create, "-", given=json.dumps(pod))
        pod["spec"]["containers"][0]["securityContext"] = {"capabilities": {"add": ["IPC_LOCK"]}}
        self.assertIn("violates PodSecurity", self.call(*create, "-", given=json.dumps(pod), status=1))

    def test_the_init_container_gives_the_pod_a_braid_that_its_variables_load(self) -> None:
        buildah = ("buildah", "--root", "storage", "--runroot", "running", "--storage-driver", "vfs")
        self.variables["BUILDAH_ISOLATION"] = "chroot"
        self.call(*buildah, "from", "--name", "base", "scratch")
        self.call(*buildah, "copy", "base", self.small_root(), "/")
        self.call(*buildah, "commit", "base", "base")
        (self.folder / "dist").mkdir()
        with tarfile.open(self.folder / "dist/braid-nccl-0-linux.tar.gz", "w:gz", compresslevel=1) as tarball:
            tarball.add(self.tarball_layout(), "braid-nccl-0-linux")
        recipe = ("-f", RECIPES / "Containerfile", "--build-arg", "BASE=localhost/base", "--pull=never")
        self.call(*buildah, "build", *recipe, "-t", "braid", "dist")

        spec = self.pod_specs(RECIPES / "pytorchjob.yaml")[0]
        volume = self.folder / "volume"
        volume.mkdir()
        volume.chmod(0o777)  # as an emptyDir
        command = json.loads(self.call(*buildah, "inspect", "--type", "image", "braid"))["OCIv1"]["config"]["Cmd"]
        self.call(*buildah, "from", "--pull=never", "--name", "init", "braid")
        mount = spec["initContainers"][0]["volumeMounts"][0]["mountPath"]
        self.call(*buildah, "run", "--volume", f"{volume}:{mount}", "init", "--", *command)

        worker = spec["containers"][0]
        mount = worker["volumeMounts"][0]["mountPath"]
        variables = {each["name"]: each["value"].replace(mount, str(volume), 1) for each in worker["env"]}
        self.assertIn(CARRIED, self.call(volume / "bin/braid", *JOB[1:], LD_LIBRARY_PATH="", **variables))

    def test_apptainer_brings_braid_into_an_unchanged_image(self) -> None:
        # The image is this machine's own /usr, for the libraries that the command and NCCL need.
        root = self.small_root()
        (root / "nccl").mkdir()
        shared = ",".join(name for name in ("/usr", "/lib", "/lib64") if Path(name).exists())
        self.variables.update(APPTAINER_BIND=f"{shared},{fetch('2.28.9')}:/nccl", BRAID_NCCL="/nccl")
        self.variables["APPTAINER_NO_PRIVS"] = "1"  # as for a user who is not root
        recipe = (RECIPES / "apptainer.sh", self.tarball_layout(), root, "/opt/braid/bin/braid", *JOB[1:])
        self.assertIn(CARRIED, self.call(*recipe, LD_LIBRARY_PATH=""))

    def test_slurm_runs_the_doctor_and_the_job_under_the_same_limits(self) -> None:
        self.variables["SLURM_CONF"] = str(servers.start_slurm(self.folder, self.variables, self.tools / "slurm"))
        submit = ("sbatch", "--wait", "--output=job.txt", "--nodes=1", "--ntasks-per-node=1", "--gpus-per-node=1")
        self.call("prlimit", "--memlock=65536:", *submit, RECIPES / "slurm.sbatch", *JOB)
        said = (self.folder / "job.txt").read_text()
        self.assertIn(CARRIED, said)
        self.assertIn("memlock", said)
        self.assertNotIn("memlock 64 KiB", said)
        self.assertTrue(list(self.folder.glob("braid-1/*.routine.json")))

    def test_rays_workers_get_braid_from_their_node_and_not_from_vllm(self) -> None:
        # Without this file Ray asks cloud metadata services where it runs, even with its statistics off.
        (self.folder / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        self.variables.update(
            RAY_USAGE_STATS_ENABLED="0",
            RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9",  # it reports that they are off
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # keeps it on the loopback, without a look for a route out
            RAY_TMPDIR="/run",
            RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES="100000000",
        )
        self.stand_in(
            "vllm",
            f"""#!{self.tools}/bin/python
import os, subprocess, ray
del os.environ["NCCL_ENV_PLUGIN"]
ray.init("auto")
print(ray.get(ray.remote(lambda: subprocess.check_output({JOB}, text=True)).remote()))
""",
        )
        self.assertIn(CARRIED, self.call(RECIPES / "vllm.sh", "127.0.0.1", "127.0.0.1", "a-model"))

    def test_scripts_whose_program_needs_a_gpu_turn_braid_on_and_off(self) -> None:
        for name in ("python3", "deepspeed"):
            self.stand_in(name, f"#!/bin/sh\nexec {' '.join(JOB)}\n")
        for recipe in (("sglang.sh", "127.0.0.1", "2", "0", "a-model"), ("deepspeed.sh", "train.py")):
            command = (RECIPES / recipe[0], *recipe[1:])
            self.assertIn(CARRIED, self.call(*command))
            self.assertIn("used the network Socket", self.call(*command, status=1, NCCL_ENV_PLUGIN="none"))

    def test_packer_reads_the_template(self) -> None:
        self.call("packer", "validate", "-syntax-only", RECIPES / "image.pkr.hcl", CHECKPOINT_DISABLE="1")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    build = parser.parse_args().build.resolve()
    RecipesTest.tools = build / "recipe-tools"
    with installed(build) as RecipesTest.braid:
        return run_cases(RecipesTest)


if __name__ == "__main__":
    sys.exit(main())
