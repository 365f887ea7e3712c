"""Native stacks of Linux processes, from a stackd server.

    with stackd.start() as client:
        for thread in client.stacks(pid=1234)["threads"]:
            print(thread["tid"], [frame.get("function") for frame in thread["frames"]])
"""

from .client import Client, Error, Target
from .private import allow_tracing, start
from .results import End, Event, Frame, Stacks, Thread, Wait
from .sockets import connect

__all__ = ["Client", "End", "Error", "Event", "Frame", "Stacks", "Target", "Thread", "Wait",
           "allow_tracing", "connect", "start"]
