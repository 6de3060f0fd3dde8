from tests.retention.conftest import history, store

__all__ = ["history", "store"]
