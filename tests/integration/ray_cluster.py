"""A Ray cluster of real nodes on loopback. Each has a key of its own, so a server can tell them apart."""

import os
from contextlib import suppress
from unittest.mock import patch

import psutil
from ray import cluster_utils


class Cluster:
    """Built with Ray's tool for several nodes on one machine: `ray start` would look for an outside address."""

    def __init__(self, folder):
        self.folder = folder
        self.nodes = {}
        self._ray = cluster_utils.Cluster(shutdown_at_exit=False)

    @property
    def address(self):
        return self._ray.address

    def start_head(self):
        """It has no CPU and so no worker, which leaves both other nodes free to die."""
        # Without this file, the head asks cloud metadata addresses where it is, even with usage stats off.
        (self.folder / "ray_bootstrap_config.yaml").write_text("{}")
        with patch.dict(os.environ, HOME=str(self.folder)):
            self.add("head", num_cpus=0, include_dashboard=False)

    def add(self, name, **options):
        with patch.dict(os.environ, OPENAI_API_KEY=f"secret-of-{name}"):
            node = self._ray.add_node(node_ip_address="127.0.0.1", **options)
        started = [info.process.pid for infos in node.all_processes.values() for info in infos]
        self.nodes[name] = [psutil.Process(pid) for pid in started]

    def _processes(self, name):
        found = list(self.nodes[name])
        for process in self.nodes[name]:
            with suppress(psutil.NoSuchProcess):
                found += process.children(recursive=True)
        return found

    def workers(self, name):
        found = []
        for process in self._processes(name):
            with suppress(psutil.NoSuchProcess):
                found += [process] if " ".join(process.cmdline()).startswith("ray::Worker") else []
        return found

    def kill(self, name):
        for process in self._processes(name):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        del self.nodes[name]


def node_of(request):
    return request.headers["Authorization"].removeprefix("Bearer secret-of-")
