"""`stackd sample`: what it counts, what it writes, and how it ends."""

import os
import pty
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE, STACKD, run, task_status, wait_until
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

MARKUP = "</text><script>document.title='run'</script><!--"
AWKWARD = "a;b\nc \x1b[2J 7"
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def parse(folded):
    stacks = {}
    for line in folded.splitlines():
        stack, _, count = line.rpartition(" ")
        stacks[tuple(stack.split(";"))] = int(count)
    return stacks


def count(stacks, *names):
    return sum(number for stack, number in stacks.items() if set(names) <= set(stack))


def sample(pid, *options):
    return parse(run(STACKD, "sample", *options, pid))


def processor_seconds(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / os.sysconf(
        "SC_CLK_TCK")


@pytest.fixture
def busy(build, start):
    return lambda *threads, flags="": start(build("waits/busy.c", *flags.split()), *threads)


@pytest.fixture
def watched(cleanup):
    """Starts sampling on a terminal, and returns once it has shown some progress."""
    def start_sampling(pid, *options, prefix=(), stackd=STACKD):
        ours, theirs = pty.openpty()
        cleanup.callback(os.close, ours)
        process = cleanup.enter_context(subprocess.Popen(
            [*prefix, stackd, "sample", "--duration", "0", *map(str, options), str(pid)],
            stdout=subprocess.PIPE, stderr=theirs, text=True, env={**os.environ, "TERM": "xterm"},
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)))
        cleanup.callback(process.kill)
        os.close(theirs)
        process.terminal = ours
        assert b"Sampling: " in os.read(ours, 4096)
        return process

    return start_sampling


def finish_after_work(process, pid, seconds):
    """Goes by the target's own time, which is what its samples go by."""
    start = processor_seconds(pid)
    wait_until(lambda: processor_seconds(pid) > start + seconds, "the program to do some work")
    process.send_signal(signal.SIGINT)
    output = process.communicate(timeout=PATIENCE)[0]
    assert process.returncode == 0
    return parse(output)


@pytest.mark.parametrize("flags", ["", "-m32"])
@pytest.mark.parametrize("options", [(), ("--stop",)])
def test_samples_fall_where_the_time_goes(busy, watched, flags, options):
    pid = busy("work", "sleep", flags=flags).pid
    stacks = finish_after_work(watched(pid, "--rate", 500, *options), pid, 0.6)
    assert 0.55 < count(stacks, "major") / count(stacks, "work") < 0.92
    assert count(stacks, "sleep", "sleep_now") > 250
    assert not count(stacks, "[truncated]")


def test_the_rate_and_the_duration_give_the_count(busy):
    pid = busy("sleep").wait_until_blocked().pid
    assert count(sample(pid, "--rate", 50, "--duration", 0.3), "sleep_now") == 15


def test_running_threads_are_sampled_without_a_stop_and_later_ones_too(busy, watched):
    program = busy("sleep").wait_until_blocked()
    process = watched(program.pid, "--running", "--rate", 200)
    assert program.ask("work") == "started"
    start = processor_seconds(program.pid)
    stacks = finish_after_work(process, program.pid, 0.5)
    assert 80 < count(stacks, "work") < 200 * (processor_seconds(program.pid) - start) + 20
    assert not count(stacks, "sleep")
    assert max(map(int, task_status(program.pid, "voluntary_ctxt_switches").values())) < 10


@pytest.mark.parametrize("flags", ["-O0", "-O0 -m32"])
def test_stacks_are_whole_in_prologues_and_epilogues(busy, watched, flags):
    pid = busy("calls", flags=flags).pid
    stacks = finish_after_work(watched(pid, "--running", "--rate", 1000), pid, 0.4)
    assert count(stacks, "calls") > 100
    assert len({stack[:stack.index("calls", 1)] for stack in stacks if stack[0] == "calls"}) == 1
    assert not count(stacks, "[truncated]")


@pytest.mark.parametrize("flags", ["", "-m32"])
def test_sampling_goes_on_through_an_exec(build, start, watched, flags):
    program = start("sh", "-c", 'echo ready; read line; exec "$0" work',
                    build("waits/busy.c", *flags.split()))
    process = watched(program.pid, "--running")
    assert program.ask("go") == "ready"
    assert count(finish_after_work(process, program.pid, 0.3), "work", "spin") > 10


def test_a_stack_too_deep_to_copy_says_so(busy, watched):
    pid = busy("deep").pid
    stacks = finish_after_work(watched(pid, "--running"), pid, 0.2)
    assert ("deep", "[truncated]", "deep", "work", "major", "spin") in stacks


def test_the_time_of_threads_too_brief_to_sample_still_counts(busy, watched):
    pid = busy("churn").pid
    stacks = finish_after_work(watched(pid, "--running"), pid, 0.4)
    assert count(stacks) >= 30


def test_large_writes_are_never_cut_short(busy, watched):
    program = busy("write")
    stacks = finish_after_work(watched(program.pid, "--rate", 1000), program.pid, 1)
    assert count(stacks, "write_blocks") > 100
    assert program.process.poll() is None


def test_time_in_the_kernel_counts_for_any_user(build, start, watched, directory):
    """At the kernel's default setting, only root may see where that time goes."""
    pid = start(*NOBODY, build("waits/busy.c"), "kernel").pid
    assert count(finish_after_work(watched(pid, "--running"), pid, 0.2), "read") > 10
    setting = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
    stackd = shutil.copy(STACKD, directory)
    if setting > 2:
        done = subprocess.run([*NOBODY, stackd, "sample", str(pid)], capture_output=True, text=True)
        assert done.returncode == 1 and "perf_event_paranoid" in done.stderr
        return
    stacks = finish_after_work(watched(pid, "--running", prefix=NOBODY, stackd=stackd), pid, 0.3)
    assert count(stacks, "[kernel]" if setting == 2 else "read") > 10


def test_where_perf_events_are_refused_nothing_is_stopped_unasked(busy):
    pid = busy("work", "sleep").pid

    def sample_refused(*options):
        done = subprocess.run(["strace", "-o/dev/null", "-einject=perf_event_open:error=EPERM",
                               STACKD, "sample", *options, str(pid)], capture_output=True,
                              text=True, env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
        assert "perf_event_paranoid" in done.stderr and "--stop" in done.stderr
        return done.returncode, parse(done.stdout)

    assert sample_refused("--running") == (1, {})
    status, stacks = sample_refused("--duration=0.3")
    assert status == 0 and count(stacks, "sleep_now") > 0
    assert stacks["work", "[no stack]"] == count(stacks, "work") == 30
    assert max(map(int, task_status(pid, "voluntary_ctxt_switches").values())) < 10


def test_the_exit_of_the_process_ends_it_well(busy, watched):
    program = busy("work", "sleep")
    process = watched(program.pid)
    wait_until(lambda: b" 0.0 s" not in os.read(process.terminal, 4096))
    program.process.stdin.close()
    stacks = parse(process.communicate(timeout=PATIENCE)[0])
    assert process.returncode == 0
    assert count(stacks, "sleep_now") > 0 and not count(stacks, "[unknown]")


@pytest.mark.parametrize("options, status, message", [
    (["--rate", "0"], 2, "--rate must be a number from 1 to 1000"),
    (["--duration", "soon"], 2, "--duration"),
    (["--format", "png"], 2, "folded or html"),
    (["-o", "graph.SVG"], 2, ".html"),
    (["-o", "/no/such/directory/out"], 1, "cannot write /no/such/directory/out"),
    (["-o", "/dev/full", "--duration", "0.05"], 1, "No space left"),
    (["1"], 2, "one pid"),
])
def test_bad_options_are_named(busy, options, status, message):
    done = subprocess.run([STACKD, "sample", *options, str(busy().pid)], capture_output=True,
                          text=True)
    assert done.returncode == status and message in done.stderr


@pytest.fixture
def odd(build, start, directory):
    run("objcopy", "--strip-debug", "--redefine-sym", f"odd_outer={MARKUP}", "--redefine-sym",
        f"odd_inner={AWKWARD}", build("waits/busy.c"), directory / "odd")
    return start(directory / "odd", "odd", "sleep", "sleep").wait_until_blocked().pid


def test_no_name_breaks_the_folded_lines_or_the_text(odd):
    (stack,) = [stack for stack in sample(odd, "--duration", 0.05) if MARKUP in stack]
    stack = tuple(name for name in stack if "syscall_cancel" not in name)  # From glibc 2.41 on.
    assert stack[-4:-1] == (MARKUP, "a:b\\u000ac \\u001b[2J 7", "sleep_now")
    text = run(STACKD, "dump", odd)
    assert MARKUP in text and "\x1b" not in text


@pytest.fixture
def browser(directory):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync",
                 "disable-background-networking", "disable-component-update",
                 "host-resolver-rules=MAP * ~NOTFOUND", "window-size=1200,600",
                 f"user-data-dir={directory}/browser", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        yield driver


def test_the_flame_graph_has_hover_zoom_and_search_and_keeps_names_as_text(odd, browser, directory):
    page = directory / "a graph é.HTML"
    page.write_text("an earlier profile\n" * 10000)
    run(STACKD, "sample", "--duration", 0.1, "-o", page, odd)
    assert page.read_text().endswith("</html>\n")
    browser.get(page.as_uri())

    def frames(selector=".frame"):
        return {frame.get_property("textContent"): frame
                for frame in browser.find_elements(By.CSS_SELECTOR, selector)}

    def text(name):
        return browser.find_element(By.ID, name).text

    def share(name):
        return round(frames()[name].rect["width"] / frames()["all"].rect["width"], 2)

    assert browser.title == f"odd (process {odd})"
    assert len(browser.find_elements(By.TAG_NAME, "script")) == 2
    assert "a;b\\u000ac \\u001b[2J 7" in frames()
    assert (share(MARKUP), share("sleep")) == (0.25, 0.5)
    webdriver.ActionChains(browser).move_to_element(frames()[MARKUP]).perform()
    assert text("details") == f"10 samples (25.0%), 0 in itself: {MARKUP}"
    frames()[MARKUP].click()
    assert share(MARKUP) == 1 and "sleep" not in frames()
    browser.find_element(By.ID, "reset").click()
    browser.find_element(By.ID, "search").send_keys("SLEEP_now")
    assert text("matched") == "75.0% matched" and set(frames(".match")) == {"sleep_now"}
    browser.find_element(By.ID, "search").send_keys(Keys.ESCAPE)
    assert not frames(".match") and share(MARKUP) == 0.25
    assert browser.get_log("browser") == []
