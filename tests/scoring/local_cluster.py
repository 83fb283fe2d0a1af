"""A Ray cluster of two nodes on loopback. It prints its address, and loses a node for each line that it is sent."""

import os
import sys

# Before Ray is imported: bind to 127.0.0.1, look up no route to a public address, and report nothing.
os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}

if __name__ == "__main__":
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # Even with the dashboard and statistics off, this process would ask the clouds' metadata addresses where it is.
    assert callable(Node.start_api_server)
    Node.start_api_server = lambda *_, **__: None
    node = {"num_cpus": 1, "object_store_memory": 100 << 20, "resources": {"TPU": 0}, "include_dashboard": False}
    quick_to_notice = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 300}
    head = node | {"num_gpus": 1, "no_monitor": True, "_system_config": quick_to_notice}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    try:
        second = cluster.add_node(**node)
        print(cluster.address, flush=True)
        for _ in sys.stdin:
            cluster.remove_node(second, allow_graceful=False)
    finally:
        cluster.shutdown()
