"""The shapes of the main results. An absent fact is an absent key."""

from typing import Any, TypedDict


class _Frame(TypedDict):
    pc: str
    method: str


class Frame(_Frame, total=False):
    sp: str
    module: str
    offset: str
    function: str
    file: str
    line: int
    column: int
    inline: bool
    signal: bool
    gap: bool
    registers: dict[str, str]


class _End(TypedDict):
    reason: str


class End(_End, total=False):
    address: str
    message: str


class _Wait(TypedDict):
    syscall: str


class Wait(_Wait, total=False):
    kind: str
    files: list[dict[str, Any]]
    moreFiles: bool
    children: list[int]
    address: str
    symbol: str
    holder: int
    abandoned: bool
    thread: int
    timed: bool


class _Thread(TypedDict):
    tid: int
    state: str
    frames: list[Frame]
    end: End


class Thread(_Thread, total=False):
    name: str
    signal: str
    faultAddress: str
    waitsFor: Wait
    tids: list[int]
    others: list[dict[str, Any]]


class _Stacks(TypedDict):
    pid: int
    arch: str
    threads: list[Thread]


class Stacks(_Stacks, total=False):
    name: str
    deadlocks: list[dict[str, Any]]
    warnings: list[str]


class _Event(TypedDict):
    state: str


class Event(_Event, total=False):
    """What `wait` returns."""

    tid: int
    signal: str
    exitCode: int
    function: str
