"""Connecting to Kafka, and asking it about topics and groups.

An agent imports only `options`, `stops` and `tls`. The rest uses private parts of aiokafka, so this
module imports nothing.
"""
