"""Runs a batch function on a Ray cluster that is already up. Nothing here starts one."""

import ipaddress
import logging
import os
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any

from triage.data.ahead import in_order
from triage.errors import CheckFailed, InputError, import_extra
from triage.scoring.workers import Mapper, Work

RETRIES = 5
_loaded: dict[str, Work] = {}  # In a worker's process: the job that it last served.


@contextmanager
def on_ray(load: Callable[[], Work], address: str, *, gpu: bool = False) -> Iterator[Mapper]:
    """Each worker calls `load` once. The batches of a worker or node that dies are done again elsewhere.

    With `gpu`, each task gets a GPU of its own if the cluster has any.
    """
    ray = _connect(address)
    try:
        # Inside a list, the reference stays a reference, and only a worker without the model fetches it.
        job, stored = secrets.token_hex(8), [ray.put(load)]
        if gpu and ray.cluster_resources().get("GPU"):
            # By default Ray ends a worker after one GPU task, and the model would be loaded for every batch.
            needs: dict[str, Any] = {"num_gpus": 1, "max_calls": 0}
        else:  # Ray leaves GPUs in sight of a task that asks for none, and every worker would crowd onto the first.
            needs = {"runtime_env": {"env_vars": {"CUDA_VISIBLE_DEVICES": "-1"}}}
        task = ray.remote(num_cpus=1, max_retries=RETRIES, **needs)(_serve)
        if not (cpus := int(ray.cluster_resources().get("CPU", 0))):
            raise InputError(f"The Ray cluster at {address} has no CPUs. Add a node with some.")
        yield lambda items: in_order(items, lambda item: partial(ray.get, task.remote(job, stored, item)), 2 * cpus)
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None) or error
        if isinstance(cause, InputError | CheckFailed):
            raise cause from None
        # Ray's own message holds the worker's traceback, which may quote a record.
        raise InputError(
            f"The Ray cluster at {address} failed with {type(cause).__name__}. Check that its nodes are up and have "
            "this version of crash-triage, then run the same command again."
        ) from None
    finally:
        ray.shutdown()


def _serve(job: str, stored: list[Any], item: Any) -> Any:
    import ray

    if job not in _loaded:
        _loaded.clear()
        _loaded[job] = ray.get(stored[0])()
    return _loaded[job](item)


def _connect(address: str) -> ModuleType:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535 or "/" in host:
        raise InputError(f'--ray: "{address}" is not the HOST:PORT of a running cluster\'s head, such as head:6379.')
    try:
        # Ray would retry for minutes. The socket also tells our own address, which Ray would ask a public one for.
        with socket.create_connection((host.strip("[]"), int(port)), timeout=5) as probe:
            own = probe.getsockname()[0]
    except OSError as error:
        raise InputError(f"--ray: nothing answers at {address} ({error}). Start the cluster first.") from error
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if ipaddress.ip_address(own).is_loopback:
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Despite its name, this keeps Ray on loopback anywhere.
    ray = import_extra("ray", "ray")
    if ray.is_initialized():
        raise InputError("This process is already connected to Ray. Call ray.shutdown() first.")
    try:
        one_core = {"env_vars": {"POLARS_MAX_THREADS": "1"}}
        ray.init(address, _node_ip_address=own, runtime_env=one_core, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"--ray: cannot join {address}: {error} Run the command on one of its nodes.") from error
    return ray
