"""The read-only dashboard and its API."""

from runmeter.web.access import Access
from runmeter.web.app import create_app

__all__ = ["Access", "create_app"]
