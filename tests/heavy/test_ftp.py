"""pyftpdlib's server on the loopback address, which serves one temporary directory."""

import threading

from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.servers import FTPServer

from tbwriter import SummaryWriter, read_tb


def test_ftp_makes_the_directory_and_overwrites_nothing(tmp_path):
    class Handler(FTPHandler):
        authorizer = DummyAuthorizer()

    Handler.authorizer.add_user("me", "hunter2", str(tmp_path), perm="elrmw")
    server, done = FTPServer(("127.0.0.1", 0), Handler), threading.Event()

    def serve():
        with server:
            while not done.is_set():
                server.serve_forever(timeout=0.01, blocking=False, handle_exit=False)

    url = f"ftp://me:hunter2@127.0.0.1:{server.address[1]}/runs/a"
    threading.Thread(target=serve, daemon=True).start()
    try:
        with SummaryWriter(url) as writer:
            for step in range(3):
                writer.add_scalar("x", 1, step)
                writer.flush()
        assert read_tb(url)["x"].step.tolist() == [0, 1, 2]
        assert len(list(tmp_path.glob("runs/a/*"))) == 4
    finally:
        done.set()
