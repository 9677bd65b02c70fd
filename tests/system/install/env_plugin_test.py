"""Stock NCCL with NCCL_ENV_PLUGIN, over an installed Braid."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from tests.system.install.installation import Installation, installed, plain_environment, run_cases
from tests.system.matrix.releases import fetch

# Two hosts, in namespaces that end with the command. On both, a container bridge comes before the NIC.
WITH_DEAD_ENDS = """
mount -t tmpfs none /run
for host in 1 2; do
  ip netns add host$host
  ip -n host$host -batch - <<END
link set lo up
link add br-app index 2 up type bridge
link add port master br-app up type veth peer name container
link set container up
addr add 172.18.0.1/16 dev br-app
END
done
ip -n host1 link add eth0 type veth peer name eth0 netns host2
for host in 1 2; do
  ip -n host$host addr add 10.1.0.$host/24 dev eth0
  ip -n host$host link set eth0 up
done
for try in $(seq 100); do
  [ "$(ip -all netns exec ip link | grep -cE '(br-app|eth0)[:@].*state UP')" = 4 ] && break
  sleep 0.05
done
exec "$@" --launcher 'ip netns exec host1 env -u NCCL_SOCKET_IFNAME' \
  --launcher 'ip netns exec host2 env -u NCCL_SOCKET_IFNAME'
"""


def in_namespaces(script: str) -> list[str]:
    start = "PATH=$PATH:/usr/sbin:/sbin; ip link set lo up\n"
    return ["unshare", "-mn" if os.geteuid() == 0 else "-rmn", "sh", "-ec", start + script, "sh"]


class EnvPluginTest(unittest.TestCase):
    braid: Installation
    nccl: Path

    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="braid-env-"))
        self.addCleanup(shutil.rmtree, self.folder)
        self.libraries = self.braid.plugin.parent
        self.wrapper: list[str] = []

    def job(self, *options: str, **variables: str) -> tuple[int, str]:
        """Returns the exit status, and the output with the first rank's log."""
        command = [*self.wrapper, str(self.braid.command), "try", "--as-is", "--nccl", str(self.nccl)]
        command += ["-b", "64K", "-e", "64K", "-n", "1", "-w", "0", "--logs", str(self.folder), *options]
        usual = {"NCCL_ENV_PLUGIN": "braid", "LD_LIBRARY_PATH": str(self.libraries), "NCCL_IB_DISABLE": "1"}
        environment = plain_environment(**{**usual, **variables})
        result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
        return result.returncode, result.stdout + result.stderr + (self.folder / "braid-rank0.log").read_text()

    def carried(self, *options: str, **variables: str) -> str:
        status, said = self.job(*options, **variables)
        self.assertEqual(status, 0, said)
        self.assertIn("# Braid carried", said)
        return said

    def conf_file(self, *lines: str) -> str:
        (self.folder / "nccl.conf").write_text("\n".join(lines) + "\n")
        return str(self.folder / "nccl.conf")

    def test_one_line_says_what_was_set_however_many_communicators_there_are(self) -> None:
        said = self.carried("--check", "recreate", NCCL_BRAID_INSTANCE="ecs.ebmgn9gc.64xlarge")
        line = "the env plugin set NCCL_NET_PLUGIN=braid, NCCL_NET=Braid, NCCL_NET_GDR_LEVEL=SYS (for ecs."
        self.assertEqual(said.count(line), 1, said)

    def test_its_path_needs_no_library_path(self) -> None:
        self.carried(NCCL_ENV_PLUGIN=str(self.libraries / "libnccl-env-braid.so"), LD_LIBRARY_PATH="")

    def test_nccl_conf_can_turn_it_on_and_wins_over_it(self) -> None:
        conf = self.conf_file("NCCL_ENV_PLUGIN=braid", "NCCL_NET=braid", "NCCL_NET_GDR_LEVEL=PIX")
        self.wrapper = ["env", "-u", "NCCL_ENV_PLUGIN"]
        said = self.carried(NCCL_CONF_FILE=conf, NCCL_BRAID_INSTANCE="ecs.ebmgn9gc.64xlarge")
        self.assertIn("the env plugin set NCCL_NET_PLUGIN=braid\n", said)

    def test_another_network_wins_with_a_word_and_an_empty_value_does_not(self) -> None:
        for name, value in (("NCCL_NET_PLUGIN", "none"), ("NCCL_NET", "Socket")):
            said = self.job(**{name: value})[1]
            self.assertIn("used the network Socket instead", said)
            self.assertIn(f"off, because {name}={value} wins over NCCL_ENV_PLUGIN", said)
        self.carried(NCCL_NET_PLUGIN="")

    def test_a_braid_that_cannot_start_fails_the_job(self) -> None:
        status, said = self.job(NCCL_BRAID_TRANSPORT="sockets")
        self.assertEqual(status, 1)
        self.assertIn("NCCL_BRAID_TRANSPORT=sockets is not valid", said)
        self.assertNotIn("Using network Socket", said)

    def test_a_net_library_that_is_missing_broken_or_older_is_named_with_the_cure(self) -> None:
        shutil.copy(self.libraries / "libnccl-env-braid.so", self.folder)
        net = self.folder / "libnccl-net-braid.so"

        def refused(cause: str) -> None:
            status, said = self.job(LD_LIBRARY_PATH=str(self.folder))
            self.assertEqual(status, 1)
            self.assertRegex(said, f"cannot use Braid's net library: .*{cause}.* or unset NCCL_ENV_PLUGIN")
            self.assertNotIn("timed out", said)

        # The loader's cache may list a real installation, which would rightly serve.
        self.wrapper = in_namespaces('mount --bind /dev/null /etc/ld.so.cache; exec "$@"')
        refused("No such file")
        net.write_text("cut short")
        refused("file too short")
        net.write_bytes(self.braid.plugin.read_bytes().replace(b"ncclEnvPlugin", b"ncclOldPlugin"))
        refused("undefined symbol")

    def test_the_bootstrap_passes_a_dead_end_that_stops_stock(self) -> None:
        self.wrapper = in_namespaces(WITH_DEAD_ENDS)
        logging = {"NCCL_DEBUG_SUBSYS": "BOOTSTRAP"}
        status, said = self.job("--timeout", "3", NCCL_ENV_PLUGIN="none", **logging)
        self.assertEqual(status, 1)
        self.assertIn("timed out", said)
        self.assertIn("Bootstrap: Using br-app", said)
        said = self.carried(**logging)
        self.assertIn("NCCL_SOCKET_IFNAME==eth0 (NCCL would bootstrap over br-app)", said)
        self.assertIn("Bootstrap: Using eth0", said)
        self.assertIn("NICs eth0 (10.1.0.1", said)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version", help="of NCCL")
    parser.add_argument("--build", type=Path, default=Path("build"))
    options = parser.parse_args()
    EnvPluginTest.nccl = fetch(options.version)
    with installed(options.build) as EnvPluginTest.braid:
        return run_cases(EnvPluginTest)


if __name__ == "__main__":
    sys.exit(main())
