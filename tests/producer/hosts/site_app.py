import asyncio
import os

from work import answer, meter


def app(environ, start_response):
    key = answer()
    if environ["PATH_INFO"] == "/flush":
        assert meter.flush(60) == ("complete", 0)
        # Fails if the sender's event loop seems to be running in this thread.
        asyncio.run(asyncio.sleep(0))
    start_response("200 OK", [])
    return [f"{key} {os.getpid()}".encode()]
