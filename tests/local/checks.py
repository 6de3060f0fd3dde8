"""Watching the processes that a program starts."""

import psutil

from tests.support import eventually


def descendants(pid):
    return psutil.Process(pid).children(recursive=True)


def assert_all_end(processes):
    def alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    assert processes
    eventually(lambda: not any(map(alive, processes)))


def listening_addresses(processes):
    return {
        connection.laddr.ip
        for process in processes
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
