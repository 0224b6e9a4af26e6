"""`torchrun` for two processes that listen, and look names up, on this machine alone."""

import os
import socket
import sys

import psutil
from torch.distributed import TCPStore, run

LOOPBACK = "127.0.0.1"

if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = next(
        name
        for name, addresses in psutil.net_if_addrs().items()
        if any(each.address == LOOPBACK for each in addresses)
    )
    os.environ.update(OMP_NUM_THREADS="1", PYTHONHASHSEED="random")
    os.environ["RES_OPTIONS"] = "attempts:0"  # or the store asks a name server who 127.0.0.1 is
    socket.getfqdn = lambda name="": "localhost"
    # torchrun's own store would listen on every interface. It shares one that has its port.
    listener = socket.create_server((LOOPBACK, 0))
    port = listener.getsockname()[1]
    store = TCPStore(
        LOOPBACK, port, is_master=True, multi_tenant=True, master_listen_fd=listener.detach()
    )
    meeting = ["--master-addr", LOOPBACK, "--master-port", str(port), "--local-addr", LOOPBACK]
    run.main(["--nproc-per-node", "2", *meeting, *sys.argv[1:]])
