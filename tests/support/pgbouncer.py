"""The real PgBouncer, in transaction mode, on a free loopback port."""

import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.postgres import owner
from tests.support.system import find_program, free_port, wait_for_port

# Few sessions, handed out in turn, so that nearly every transaction of a client gets another.
_SETTINGS = """
[databases]
* = host=127.0.0.1 port={upstream} user=coverset
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 6
server_round_robin = 1
server_login_retry = 1
log_connections = 0
log_disconnections = 0
"""


@contextmanager
def pgbouncer(cluster):
    """Gives a function that turns the URL of one of the cluster's databases into its URL at the pooler."""
    program, port = find_program("pgbouncer"), free_port()
    with ExitStack() as stack:
        settings = Path(stack.enter_context(tempfile.NamedTemporaryFile(suffix=".ini")).name)
        settings.write_text(_SETTINGS.format(upstream=cluster.port, port=port))
        settings.chmod(0o644)
        process = stack.enter_context(subprocess.Popen([program, settings], cwd="/", **owner()))
        stack.callback(process.kill)
        wait_for_port(process, port)
        yield lambda url: url.replace(f":{cluster.port}/", f":{port}/")
