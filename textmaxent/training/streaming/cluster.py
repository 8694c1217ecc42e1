"""Starting a Dask cluster on this machine, or joining one."""

import asyncio
import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from textmaxent.base.errors import TextmaxentError
from textmaxent.base.machine import thread_count

if TYPE_CHECKING:
    from distributed import Client

CONNECTING_SECONDS = 3.0
_CONFIG = {
    # Importing spaCy or compiling a kernel holds the GIL for long, which Dask would report.
    "distributed.admin.tick.limit": "1h",
    "distributed.worker.profile.enabled": False,
    "logging.distributed": "critical",
    # With Dask's value, glibc maps and clears fresh pages for every large array.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


def check_installed() -> None:
    if find_spec("distributed") is None:
        raise TextmaxentError(
            "--workers and --scheduler need Dask, which is not installed. Install textmaxent with its dask "
            "extra, or run: pip install 'dask[distributed]'"
        )


@contextmanager
def local_client(n_workers: int) -> Iterator["Client"]:
    """Start worker processes that listen on 127.0.0.1 only, with no dashboard."""
    check_installed()
    import dask
    from distributed import Client, LocalCluster

    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_CONFIG))
        with _deferring_interrupts():
            cluster = LocalCluster(
                n_workers=n_workers,
                threads_per_worker=1,
                processes=True,
                host="127.0.0.1",
                dashboard_address=None,
                # Without it the scheduler still serves its status pages, on port 8787 of every interface.
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
                env={"TEXTMAXENT_THREADS": str(max(thread_count() // max(n_workers, 1), 1))},
                preload=[__name__],
            )
            stack.enter_context(cluster)
        yield stack.enter_context(Client(cluster, set_as_default=False, direct_to_workers=True))


@contextmanager
def _deferring_interrupts() -> Iterator[None]:
    """Delay Ctrl-C until the context ends, and keep it from the processes that are started in the context.

    Dask cannot close a cluster that is half started, and each worker would print a traceback.
    """
    if not hasattr(signal, "pthread_sigmask") or threading.current_thread() is not threading.main_thread():
        yield
        return
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # Starting it unblocks the signal.
    caught: list[int] = []
    # The mask is for the children. A thread that is already running can still take the signal.
    handler = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGINT, handler)
    if caught:
        signal.raise_signal(signal.SIGINT)


def dask_setup(worker: object) -> None:
    """Dask calls this in each local worker. It keeps Ctrl-C from the worker, so the iteration can end."""
    if hasattr(os, "setpgrp"):
        os.setpgrp()
    else:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def remote_client(address: str) -> Iterator["Client"]:
    check_installed()
    from distributed import Client

    try:
        asyncio.run(asyncio.wait_for(_check_is_scheduler(address), CONNECTING_SECONDS))
        client = Client(address, timeout=CONNECTING_SECONDS, set_as_default=False)
    except Exception as error:  # What another kind of server replies can fail to parse in any way.
        raise TextmaxentError(
            f"No Dask scheduler answers at {address}. Check that `dask scheduler` runs there, and that the "
            "address is like tcp://HOST:8786."
        ) from error
    with client:
        yield client


async def _check_is_scheduler(address: str) -> None:
    """Try the address first: a Client waits for ever on a silent port, and cannot close after a bad one."""
    from distributed import Security, rpc

    async with rpc(address, connection_args=Security().get_connection_args("client")) as peer:
        if (await peer.identity())["type"] != "Scheduler":
            raise ConnectionError
