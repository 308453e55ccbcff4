"""Our trainer beside JaxMARL's recurrent MAPPO. `host_*.py` run under the peer's interpreter."""
