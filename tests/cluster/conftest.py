import pytest

NODE = {"num_cpus": 2, "num_gpus": 0, "object_store_memory": 100 * 2**20}


@pytest.fixture
def cluster():
    """Two nodes on the loopback address, which notice a lost one quickly."""
    from ray.cluster_utils import Cluster

    from mappo_tf.runtime.cluster.connection import loopback_only

    health = {"health_check_period_ms": 500, "health_check_failure_threshold": 3, "health_check_initial_delay_ms": 0}
    with loopback_only():
        head = {**NODE, "include_dashboard": False, "_system_config": health}
        cluster = Cluster(initialize_head=True, head_node_args=head, shutdown_at_exit=False)
        try:
            cluster.add_node(**NODE)
            cluster.options = {"address": cluster.address, "place_timeout": 30}
            yield cluster
        finally:
            cluster.shutdown()
