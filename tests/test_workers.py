import subprocess
import sys

import psutil

PARENT = "import sys; sys.stdin.read()"
WORKER = """
import os, sys
from wmprobe import workers
parent = int(sys.argv[1])
os.getppid = lambda: parent
print(flush=True)
workers._start(parent)
sys.stdin.read()
"""


def test_a_worker_ends_with_its_parent_where_the_parents_id_never_changes():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, "-c", PARENT], **pipes) as parent,
        subprocess.Popen([sys.executable, "-c", WORKER, str(parent.pid)], **pipes) as worker,
    ):
        worker.stdout.readline()
        assert psutil.pid_exists(worker.pid) and worker.poll() is None
        parent.kill()
        assert worker.wait(60) == 1
