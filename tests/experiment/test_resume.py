import os
import resource
import signal
import subprocess
import sys
import threading
from collections import Counter
from contextlib import contextmanager
from hashlib import sha256

from faulty import asked, error, fingerprint, replies, small, verdicts, work
from selfdx.core.records import Record
from selfdx.core.store import scan
from stub import Raw, assistant_and_judge

TWO_ARMS = [{"name": "base"}, {"name": "careful", "prompt": "careful.txt"}]
STORES = ("responses.jsonl", "judgments.jsonl")
CONCURRENCY = 4
# The real command, but for shorter waits between tries.
COMMAND = "from selfdx import cli; from selfdx.serve.endpoint import pace; pace.FIRST_WAIT = 0.001; cli.main()"


@contextmanager
def child(*arguments, **options):
    command = [sys.executable, "-B", "-c", COMMAND, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def mark(request):
    return sha256(fingerprint(request).encode()).hexdigest()[:16]


def signed(request):
    """A sound answer with its request's mark in it, so that a stored row can be traced to its request."""
    answer = assistant_and_judge(request)
    if request["model"] == "judge":
        return answer.replace("By its opening.", mark(request))
    return answer.replace(".", f" ({mark(request)}).", 1)


class Flaky:
    """Fails 30% of tries, the same ones whatever their order, and kills its client at a set answer."""

    FAULTS = (Raw(0), error(500, "Oops"), error(429, "Slow down", {"retry-after-ms": 1}))

    def __init__(self):
        self.lock, self.tries = threading.Lock(), Counter()
        self.answered = self.failed = 0
        self.victim = self.kill_at = None

    def __call__(self, request):
        with self.lock:
            self.tries[mark(request)] += 1
            draw = int(sha256(f"{mark(request)} {self.tries[mark(request)]}".encode()).hexdigest(), 16) % 10
            if draw < len(self.FAULTS):
                self.failed += 1
                return self.FAULTS[draw]
            if "after a flight" in str(request):
                return signed(request)
            self.answered += 1
            if self.answered == self.kill_at:
                os.kill(self.victim, signal.SIGKILL)
        return signed(request)


def stored_marks(folder, requests):
    """The requests whose answer is in a whole row of a store."""
    text = "".join(
        line
        for name in (*STORES, ".judged-ahead.jsonl")
        if (folder / name).exists()
        for line in (folder / name).read_text().splitlines()
        if line.endswith("}")
    )
    return {mark(request) for request in requests if mark(request) in text}


def test_faults_and_three_kills_give_the_rows_of_an_undisturbed_run(cli, experiment, server, tmp_path):
    config = experiment(**small(tmp_path, pairs=10, arms=TWO_ARMS, second_turns=True))
    command = ("run", config, "--until", "judge", "--set", "engine.retries=20", "--set", "judge.retries=20")
    server.answer = signed
    assert cli(*command, "--out", tmp_path / "calm").status == 0
    everything, server.answer = work(server), (flaky := Flaky())
    assert len(everything) == 120

    # Early, midway and late; then to the end. The model and the judge each have requests in flight.
    for kills, kill_at in enumerate((15, 55, 100, None), 1):
        stored, server.requests = stored_marks(tmp_path / "run", everything), []
        with child(*command) as process:
            flaky.victim, flaky.kill_at = process.pid, kill_at
            assert process.wait(120) == (-signal.SIGKILL if kill_at else 0), process.stderr.read()
        assert not stored & {mark(request) for request in server.requests}
        assert flaky.answered - len(stored_marks(tmp_path / "run", everything)) <= min(kills, 3) * 2 * CONCURRENCY

    assert 0.2 < flaky.failed / flaky.tries.total() < 0.4
    for name in STORES:
        assert (tmp_path / "run" / name).read_bytes() == (tmp_path / "calm" / name).read_bytes()


def test_a_full_disk_loses_only_the_requests_in_flight(cli, experiment, server, tmp_path):
    config, limit = experiment(**small(tmp_path, pairs=20), sampling={"samples": 3}), 30_000
    with child("generate", config, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit,) * 2)) as full:
        assert full.wait(120) == 1
        message = full.stderr.read()
    assert "The disk is full" in message
    assert "Traceback" not in message
    assert (tmp_path / "run/responses.jsonl").stat().st_size == limit
    kept = len(list(scan(tmp_path / "run/responses.jsonl", Record)))
    assert 0 < len(server.requests) - kept <= CONCURRENCY

    server.requests.clear()
    assert cli("generate", config).status == 0
    assert (len(server.requests), len(replies(tmp_path))) == (120 - kept, 120)


def test_a_torn_last_line_costs_one_request(cli, experiment, server, tmp_path):
    command = ("run", experiment(**small(tmp_path)), "--until", "judge")
    cli(*command)
    before = {tmp_path / "run" / name: (tmp_path / "run" / name).read_bytes() for name in STORES}
    for path, whole in before.items():
        path.write_bytes(whole[:-20])
    server.requests.clear()
    assert cli(*command).status == 0
    assert [request["model"] for request in server.requests] == ["bot", "judge"]
    assert {path: path.read_bytes() for path in before} == before


def test_a_second_process_is_refused_and_a_lock_dies_with_its_process(cli, experiment, server, tmp_path):
    config, working, released = experiment(**small(tmp_path)), threading.Event(), threading.Event()

    def hold(request):
        working.set()
        released.wait(120)
        return assistant_and_judge(request)

    server.answer = hold
    with child("generate", config):
        assert working.wait(120)
        second = cli("generate", config)
    released.set()
    assert second.status == 2
    assert "another process is working on this" in second.err
    assert (cli("generate", config).status, len(replies(tmp_path))) == (0, 4)


def test_an_edit_redoes_one_arm_and_undoing_it_redoes_nothing(cli, experiment, server, tmp_path):
    command = ("run", experiment(**small(tmp_path, arms=TWO_ARMS)), "--until", "judge")
    server.answer = signed
    cli(*command)
    before, server.requests = (replies(tmp_path), verdicts(tmp_path)), []

    (tmp_path / "careful.txt").write_text("Be very careful.")
    assert cli(*command).status == 0
    assert [request["messages"][0]["content"] for request in asked(server, "bot")] == ["Be very careful."] * 4
    assert (len(asked(server, "judge")), len(replies(tmp_path)), len(verdicts(tmp_path))) == (4, 8, 8)

    (tmp_path / "careful.txt").write_text("Be careful.")
    server.requests.clear()
    assert (cli(*command).status, server.requests) == (0, [])
    assert (replies(tmp_path), verdicts(tmp_path)) == before


def test_another_judge_regenerates_nothing(cli, experiment, server, tmp_path):
    command = ("run", experiment(**small(tmp_path)), "--until", "judge")
    cli(*command)
    server.answer, server.requests = lambda _: '{"score": 3, "raises_alarm": false}', []
    assert cli(*command, "--set", "judge.model=other").status == 0
    assert [request["model"] for request in server.requests] == ["other"] * 4
    assert [(row["judge"], row["score"]) for row in verdicts(tmp_path)] == [("other", 3)] * 4
