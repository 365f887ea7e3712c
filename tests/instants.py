"""Stops real programs at random instants, with every table wiped, and scores the stacks found."""

import os
import random
import signal
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Sequence

from corpus import compile_sample
from harness import BUILD, Program, Word, run, thread_states, wait_until
from wiping import wipe_with_libraries

Stacks = dict[int, list[int]]

# Each runs for ever, through as much of its interpreter or library as a few lines can reach.
WORKLOADS: dict[str, Sequence[Word]] = {
    "lua": ["/usr/bin/lua5.4", "-e", """
        local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end
        while true do
          local t = {}
          for i = 1, 300 do t[i] = ('%5.2f'):format(math.sin(i)):gsub('%d', tostring) end
          table.sort(t, function(a, b) return a < b end) fib(15) pcall(error, 'x')
          load('return ' .. #table.concat(t))() coroutine.wrap(function() fib(12) end)()
        end"""],
    "gawk": ["/usr/bin/gawk", """
        function f(n) { return n < 2 ? n : f(n - 1) + f(n - 2) }
        BEGIN { for (;;) { for (i = 0; i < 200; i++) { s = sprintf("%d a%sb %f", i, i * i, rand());
          gsub(/[0-9]+/, "<&>", s); a[s] = split(s, p) } asorti(a, b); delete a; f(12) } }"""],
    "bash": ["/usr/bin/bash", "-c", """
        f() { local x=${1//a/bb}; case $x in *b*) printf -v y '%q %d' "$x" $(($2 * 3));; esac
              (($2 > 0)) && f "$1" $(($2 - 1)); }
        declare -A m; while :; do f banana 4; [[ $y =~ ([a-z]+) ]]; eval "m[k$((RANDOM % 99))]=1"
        read -r a b <<< "$y"; done"""],
    "jq": ["/usr/bin/jq", "-n", """
        repeat([range(100) | {k: tostring, v: (. * 7 % 13)}] | group_by(.v) | tojson | fromjson
        | map(map(.k | test("[1-5]$"))) | length) | select(. < 0)"""],
    "python": ["/usr/bin/python3", "-S", "-c", """
import re, ast
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
while True:
    d = {f"k{i}": [i ** 20, i / 7] for i in range(100)}
    t = ast.parse(repr(sorted(d.items(), key=lambda p: str(p[1]))[:20])); compile(t, "x", "exec")
    re.sub(r"\\d+", lambda m: m[0][::-1], repr(d)); fib(16)"""],
    "perl": ["/usr/bin/perl", "-e", """
        sub fib { my $n = shift; $n < 2 ? $n : fib($n - 1) + fib($n - 2) }
        while (1) { my %h = map { sprintf("k%d %.3f", $_, sqrt $_) => [$_] } 1 .. 200;
          my $s = join ",", sort { $h{$a}[0] <=> $h{$b}[0] } keys %h; $s =~ s/(\\d+)/$1 + 1/ge;
          eval "fib(10) + length q{$s}"; eval { die "x" } }"""],
    "ruby": ["/usr/bin/ruby", "--disable-gems", "-e", """
        def fib(n) = n < 2 ? n : fib(n - 1) + fib(n - 2)
        loop { (1..200).map { |i| [format("%.2f", i / 3.0), i ** 30] }.sort_by(&:first).to_h.inspect
          .gsub(/\\d+/) { $&.reverse }; eval("fib(15)"); (raise "x" rescue nil) }"""],
    "sqlite": ["/usr/bin/sqlite3", ":memory:", """
        create table t(a, b); create index i on t(b);
        with recursive c(x) as (select 1 union all select x + 1 from c where x < 500)
          insert into t select x, printf('%08x', abs(random()) % 9999) from c;
        with recursive c(x) as (select 1 union all select x + 1 from c)
          select max((select length(json_group_array(b)) from (select b, count(*) from t
            where b like '%' || (x % 10) || '%' group by a % 17 order by 2))) from c"""],
    "xz": ["/usr/bin/xz", "-T2", "-1", "--stdout", "/dev/urandom"],
}


def workload(name: str, directory: Path) -> Sequence[Word]:
    """Debian has no 32-bit programs on a 64-bit system, so those two are built here."""
    if name.startswith("stb-"):
        return [compile_sample(directory, name.split("-")[1], "-O2", "-m32"), "go"]
    return WORKLOADS[name]


@dataclass
class Score:
    stacks: int = 0
    exact: int = 0
    frames: int = 0
    invented: int = 0

    def add(self, truth: Stacks, found: Stacks) -> None:
        for tid, expected in truth.items():
            frames = found.get(tid, [])
            self.stacks += 1
            self.exact += frames == expected
            self.frames += len(frames)
            self.invented += sum((Counter(frames) - Counter(expected)).values())


def true_stacks(pid: int) -> Stacks:
    """Leaves out a thread that the original tables cannot walk either."""
    lines = [line.split() for line in run(BUILD / "tests/true_stacks", pid).splitlines()]
    return {int(words[0]): [int(word, 16) for word in words[1:-1]]
            for words in lines if words[-1] == "whole"}


def instants(command: Sequence[Word], directory: Path, count: int, seed: int = 1) -> Iterator[int]:
    """Yields the pid of a wiped copy of the program, stopped, `count` times."""
    program = wipe_with_libraries(Path(str(command[0])), directory)
    delays = random.Random(seed)
    with Program("/bin/sh", "-c", 'LD_LIBRARY_PATH=. exec "$@" > /dev/null', "sh", program,
                 *command[1:], ready=None, cwd=directory) as running:
        pid = running.pid
        wait_until(lambda: Path(f"/proc/{pid}/exe").resolve() == program, "the program to start")
        for _ in range(count):
            time.sleep(delays.uniform(0.001, 0.01))
            os.kill(pid, signal.SIGSTOP)
            wait_until(lambda: set(thread_states(pid).values()) == {"T"}, "the program to stop")
            yield pid
            os.kill(pid, signal.SIGCONT)
