"""The worker outside its best case."""
