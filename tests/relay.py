"""A slow link on loopback: relay.py PORT STUB_PORT ROUND_TRIP_MS

It holds all bytes for half the time in each direction, and limits no bandwidth. As a connection
ends it prints the round trips: the times that the client spoke again after hearing a reply."""

import collections
import select
import socket
import sys
import time


class Direction:
    def __init__(self, source: socket.socket, sink: socket.socket) -> None:
        self.source = source
        self.sink = sink
        self.held: collections.deque[tuple[float, bytes]] = collections.deque()
        self.is_open = True

    def take(self, delay: float) -> bytes:
        try:
            data = self.source.recv(1 << 20)
        except ConnectionError:
            data = b""
        self.is_open = bool(data)
        self.held.append((time.monotonic() + delay, data))
        return data

    def give(self) -> None:
        due, data = self.held.popleft()
        try:
            if not data:
                self.sink.shutdown(socket.SHUT_WR)
            elif rest := data[self.sink.send(data):]:
                self.held.appendleft((due, rest))
        except OSError:
            pass  # That end has gone, as reading from it will show.


def relay(client: socket.socket, stub: socket.socket, delay: float) -> int:
    for end in (client, stub):
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        end.setblocking(False)
    up, down = both = Direction(client, stub), Direction(stub, client)
    round_trips, has_heard = 0, True
    while up.is_open or up.held:
        waits = {way: way.held[0][0] - time.monotonic() for way in both if way.held}
        readable, writable, _ = select.select(
            [way.source for way in both if way.is_open],
            [way.sink for way, wait in waits.items() if wait <= 0], [],
            min((wait for wait in waits.values() if wait > 0), default=None))
        if client in readable and up.take(delay).strip(b"+") and has_heard:
            round_trips, has_heard = round_trips + 1, False
        if stub in readable:
            down.take(delay)
        for way in both:
            if way.sink in writable:
                way.give()
                has_heard |= way is down
    return round_trips


def main(port: int, stub_port: int, round_trip_ms: int) -> None:
    listener = socket.create_server(("127.0.0.1", port))
    while True:
        with listener.accept()[0] as client:
            with socket.create_connection(("127.0.0.1", stub_port)) as stub:
                print(relay(client, stub, round_trip_ms / 2000), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
