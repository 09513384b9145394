"""Traces that Python writes, as the command judges them."""

import json
import subprocess

import pytest
from trace_analyze import Report, TraceWriter
from trace_analyze._command import binary


def check_folders(paths):
    command = [binary(), "--format=json", *paths]
    report = json.loads(subprocess.run(command, capture_output=True).stdout)
    return Report(report["verdict"], report["inputs"], "")


def kinds(report):
    return [finding["kind"] for finding in report.findings]


def test_the_sample_races_at_its_own_lines_and_its_twin_is_clean(python, samples, tmp_path):
    path = tmp_path / "run.trace.txt"
    assert python(samples / "host/slots.py", path).returncode == 0
    [race] = check_folders([path]).findings
    source = (samples / "host/slots.py").read_text().splitlines()
    assert {source[site["source"]["line"] - 1].strip() for site in race["sites"]} >= {
        "producer.write(tiles, offset, TILE_BYTES)",
        "consumer.read(tiles, offset, TILE_BYTES)",
    }

    assert python(samples / "host/slots.py", path, "--fixed").returncode == 0
    assert check_folders([path]).verdict == "clean"
    stalls = subprocess.run([binary(), "stalls", path, "--format", "json"], capture_output=True)
    row = json.loads(stalls.stdout)["all"]
    assert (row["count"], row["total"]) == (10, 600)


def test_every_kind_of_object_with_any_name(tmp_path):
    path = tmp_path / "run.trace.txt"
    with TraceWriter(path) as trace:
        first, second = trace.agent('größe "1" #'), trace.agent("two\nlines", lanes=4)
        memory = trace.memory("all", 16)
        barrier = trace.declare("barrier", "end")
        mutex = trace.declare("mutex", "m", ordered=True)
        phase = trace.declare("phase_barrier", "p", count=1)
        flag = trace.declare("flag", "f")
        for agent in first, second:
            agent.lock(mutex, begin=0, end=1)
            agent.write(memory, 0, 4)
            agent.unlock(mutex, cycle=2)
            agent.meet(barrier, begin=2, end=3)
        first.signal(phase)
        second.wait(phase, parity=0)
        second.store(flag, 7)
        first.wait(flag, not_=0)
        first.step("proxy_fence")
    assert check_folders([path]).verdict == "clean"


def test_a_wait_that_never_returns_is_a_hang(tmp_path):
    with TraceWriter(tmp_path / "run.trace.txt") as trace:
        trace.agent("a").wait(trace.declare("semaphore", "s"), begin=5, stuck=True)
    assert kinds(check_folders([tmp_path])) == ["wait-never-fires"]


def test_a_run_that_an_exception_ends_is_incomplete(tmp_path):
    with pytest.raises(KeyError), TraceWriter(tmp_path / "run.trace.txt") as trace:
        trace.agent("a").write(trace.memory("m", 4), 0, 4)
        raise KeyError
    assert check_folders([tmp_path]).verdict == "incomplete"
