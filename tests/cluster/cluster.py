"""A real Slurm cluster of two nodes, and a user who is logged in to it."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tests.e2e.user import User

PROGRAMS = ("unshare", "nsenter", "ip", "munged", "slurmctld", "slurmd", "sbatch")


def obstacle() -> str | None:
    """Why no cluster can be started here, if none can."""
    path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    if missing := [name for name in PROGRAMS if not shutil.which(name, path=path)]:
        return f"needs {', '.join(missing)}"
    trial = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--fork", "true"]
    if os.geteuid() != 0 or subprocess.run(trial, capture_output=True).returncode != 0:
        return "needs root, and the right to make namespaces, to start a Slurm cluster"
    return None


def wait_until(condition: Callable[[], Any], pause: float = 0.1) -> Any:  # noqa: ANN401
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(pause)
    return found


class Cluster:
    """It starts in a fraction of a second, so each test has its own."""

    def __enter__(self) -> "Cluster":
        self.folder = Path(tempfile.mkdtemp(prefix="slurm"))  # short enough for a socket's path
        outside = ("SLURM", "SBATCH_", "SRUN_", "SQUEUE_", "PMIX_", "DDRUN_")
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(outside)}
        self.environment["SLURM_CONF"] = str(self.folder / "slurm.conf")
        self.process = subprocess.Popen(
            [Path(__file__).with_name("start-slurm"), self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self.environment,
        )
        assert self.process.stdout.readline() == b"ready\n"
        self.login = ["nsenter", f"--net=/proc/{self.process.pid}/ns/net"]
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()
        shutil.rmtree(self.folder)

    def __call__(self, *words: str) -> str:
        command = [*self.login, *words]
        done = subprocess.run(
            command, env=self.environment, cwd=self.folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def signal_controller(self, name: str) -> None:
        controller = (self.folder / "controller.pid").read_text().strip()
        inside = f"--pid=/proc/{self.process.pid}/ns/pid_for_children"
        self("nsenter", inside, "bash", "-c", f"kill -{name} {controller}")

    def queue(self) -> dict[str, str]:
        """The state of each job that has not ended."""
        lines = self("squeue", "--noheader", "--array", "--format=%i %T").splitlines()
        return dict(line.split() for line in lines)

    def job(self, job: str) -> dict[str, str]:
        words = self("scontrol", "--oneliner", "show", "job", job).split()
        return dict(word.split("=", 1) for word in words if "=" in word)

    def drain(self) -> None:
        wait_until(lambda: not self.queue(), 0.2)

    def wait_for_requeue(self, job: str) -> None:
        wait_until(lambda: self.queue().get(job) == "PENDING")

    def hasten(self, job: str) -> None:
        """Spares a requeued job its two minutes. Within a second, its node would refuse it."""
        time.sleep(1.1)
        self("scontrol", "update", f"JobId={job}", "StartTime=now")


class ClusterUser(User):
    def __init__(self, program: Path, folder: Path, cluster: Cluster) -> None:
        super().__init__(program, folder)
        self.cluster = cluster
        self.environment = cluster.environment | {
            "DDRUN_CACHE": self.environment["DDRUN_CACHE"],
            "DDRUN_SLURM_TIMEOUT": "100",
            "CUDA_VISIBLE_DEVICES": "",
            "TMPDIR": str(cluster.folder),
        }
        self.launcher: list[str] = []
        self.write("tiny.yaml", "epochs: 1\nthreads: 1\ndata: {phantoms: 2, size: 32}\n")

    def start(self, *words: object, **options: object) -> subprocess.Popen:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.folder}
        command = [*self.cluster.login, *self.launcher, self.program, *map(str, words)]
        process = subprocess.Popen(command, env=self.environment, text=True, **pipes | options)
        self.started.append(process)
        return process

    def submit(self, *overrides: str) -> list[dict]:
        return self.rows("submit", "tiny.yaml", *overrides)

    def listed(self, run: dict) -> dict:
        return self.rows("show", run["id"])[0]

    def statuses(self, runs: list[dict]) -> list[str]:
        status = {row["id"]: row["status"] for row in self.rows("ls")}
        return [status[run["id"]] for run in runs]

    def attempts(self, run: dict) -> list[dict]:
        return self.rows("show", run["id"], "--attempts")

    def log(self, run: dict) -> Path:
        return self.results / "slurm" / f"{run['slurm_job']}.log"

    def has_trained(self, run: dict, attempt: int = 1) -> bool:
        journal = self.results / "runs" / run["id"] / f"attempt-{attempt:06}.journal"
        return journal.exists() and '"type":"epoch"' in journal.read_text()

    def processes(self, run: dict) -> dict[int, int]:
        """The ids, outside the cluster, of the processes that train a submitted run, by rank."""
        wanted = "\0".join(map(str, (self.program, "resume", run["id"], "--results", self.results)))
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (folder / "cmdline").read_bytes() == f"{wanted}\0".encode():
                    rank = re.search(rb"SLURM_PROCID=(\d+)", (folder / "environ").read_bytes())
                    found[int(rank[1])] = int(folder.name)
        return found

    def freeze(self, *runs: dict) -> list[int]:
        """Pauses each after its first epoch, so that it cannot finish before a test strikes."""
        frozen: dict[str, int] = {}

        def all_frozen() -> bool:
            for run in runs:
                if run["id"] not in frozen and self.has_trained(run):
                    frozen[run["id"]] = self.processes(run)[0]
                    os.kill(frozen[run["id"]], signal.SIGSTOP)
            return len(frozen) == len(runs)

        wait_until(all_frozen, 0.005)
        return [frozen[run["id"]] for run in runs]

    def warn(self, run: dict, frozen: int) -> None:
        """Sends what Slurm does near the time limit, and lets the run go on once it has arrived."""
        self.cluster("scancel", "--batch", "--signal=USR1", run["slurm_job"])
        status = Path(f"/proc/{frozen}/status")
        wait_until(lambda: "ShdPnd:\t0000000000000000" not in status.read_text())
        os.kill(frozen, signal.SIGCONT)
