"""What producers and the worker agree on. Nothing here imports a client library."""
