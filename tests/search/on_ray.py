"""Starts Ray on loopback, runs a pcgraph command on it, and kills the first worker mid-trial."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil


def keep_to_this_machine(home):
    os.environ.pop("RAY_ADDRESS", None)
    os.environ.update(
        RAY_USAGE_STATS_ENABLED="0",
        # On any system: bind to 127.0.0.1, and do not look for this machine's outer address.
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        HOME=home,
    )
    # Without this file Ray asks the clouds' metadata servers where it is, statistics or not.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")


def kill_a_busy_worker(command):
    while command.poll() is None:
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if "".join(process.cmdline()).startswith("ray::run_trial"):
                    return process.kill()
        time.sleep(0.02)
    return None


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        keep_to_this_machine(folder)
        import ray

        cluster = ray.init(
            "local",
            num_cpus=2,
            num_gpus=0,
            resources={"TPU": 0},
            include_dashboard=False,
            object_store_memory=80_000_000,
            _node_ip_address="127.0.0.1",
            _temp_dir=folder,
        )
        address = cluster.address_info["gcs_address"]
        command = subprocess.Popen(
            [sys.executable, "-m", "pcgraph", *sys.argv[1:], "--ray", address]
        )
        try:
            kill_a_busy_worker(command)
            command.wait(100)
        finally:
            command.kill()
            ray.shutdown()
    sys.exit(command.returncode)
