"""The stream survives the program and the client's mistakes, and nothing survives the client."""

import json
import resource
import signal

import pytest

from support.dap import Client, Refused, frame, is_running, wait_until
from support.debugging import sotdb, write

THREADS = {"seq": 7, "type": "request", "command": "threads"}


@pytest.fixture
def client(tmp_path):
    with Client(cwd=tmp_path) as client:
        yield client


@pytest.mark.sanitized
def test_all_output_arrives_as_events_and_in_order_with_stops(client, tmp_path):
    write(
        tmp_path,
        "noisy.py",
        r"""
        import ctypes, os, sotdb, subprocess, sys
        print('Content-Length: 2\r\n\r\n{}')
        os.write(1, b"\0 \xff " + "😀".encode()[:2])
        sotdb.capture(lambda: sotdb.psdb.breakpoint())()
        os.write(1, "😀\n".encode()[2:])
        ctypes.CDLL(None).puts(b"from C")
        subprocess.run(["echo", "from a child"])
        print("é" * 2_000_000, file=sys.stderr)
        print("unfinished", end="")
        sotdb.capture(lambda: sotdb.psdb.breakpoint())()
        """,
    )
    client.begin(program="noisy.py").go()
    client.go("continue")
    assert client.output("stdout") == "Content-Length: 2\r\n\r\n{}\n\0 \\xff 😀\nfrom C\nfrom a child\nunfinished"
    assert client.output("stderr") == "é" * 2_000_000 + "\n"


@pytest.mark.parametrize(("ending", "status"), [("os._exit(5)", 5), ("os.kill(os.getpid(), 9)", 137)])
def test_a_program_that_dies_still_gets_every_request_answered(client, tmp_path, ending, status):
    source = f"""
        import os, threading, time, sotdb

        def die_when_told():
            while not os.path.exists({str(tmp_path / "die")!r}):
                time.sleep(0.05)
            {ending}

        threading.Thread(target=die_when_told).start()
        sotdb.capture(lambda: sotdb.psdb.breakpoint())()
        """
    write(tmp_path, "dies.py", source)
    client.begin(program="dies.py").go()
    (tmp_path / "die").touch()
    with pytest.raises(Refused, match="the program has ended"):
        client.evaluate(expression="sum(1 for _ in range(10**12))")
    assert client.event("exited") == {"exitCode": status} and ("signal 9" in client.output()) == (status == 137)
    assert client.threads() == {"threads": []}
    client.disconnect()
    assert client.process.wait() == 0


MALFORMED = [
    (b"hello\r\n\r\n", "expected a header"),
    (b"Content-Type: text\r\n\r\n{}", "no Content-Length"),
    (b"Content-Length: -1\r\n\r\n", "Content-Length must be a whole number"),
    (b"Content-Length: 1\0\r\n\r\n", "Content-Length must be a whole number"),
    (b"Content-Length: " + b"9" * 30 + b"\r\n\r\n{", "too long; the limit is 16777216"),
    (b"X" * 10_000, "header is too long"),
    (frame(b""), "not JSON"),
    (frame(b'{"seq": 1,}'), "not JSON.*column"),
    (frame(b'"\xff"'), "not JSON.*0xff"),
    (frame(b"1" * 100_000), "not JSON"),
    (frame(b"[" * 1_000_000), "nests too deeply"),
    (frame(THREADS)[:-3], "not JSON"),
    (b"Content-Length: 5\r\n\r\n" + json.dumps(THREADS).encode(), "not JSON"),
    (frame([]), "not a JSON object"),
    (frame(THREADS | {"type": "event"}), "'type' must be"),
    (frame(THREADS | {"seq": 2**70}), "'seq' must be"),
    (frame(THREADS | {"command": 3}), "no 'command'"),
    (frame(THREADS | {"command": "\ud800"}), "not supported"),
    (frame(THREADS | {"arguments": [1]}), "'arguments' must be an object"),
    (
        frame(THREADS | {"command": "setBreakpoints", "arguments": {"breakpoints": [{}]}}),
        r"breakpoints\[0\]: 'line' is",
    ),
    (frame(THREADS | {"command": "setBreakpoints", "arguments": {}}), "needs a 'path'"),
    (frame(THREADS | {"command": "scopes", "arguments": {"frameId": 1.5}}), "'frameId' must be a whole number"),
]


@pytest.mark.sanitized
def test_each_malformed_message_gets_one_error_and_the_next_is_served(client):
    client.initialize(adapterID="sotdb")
    for data, cause in MALFORMED:
        client.write(data + frame(THREADS | {"seq": 8}))
        with pytest.raises(Refused, match=cause):
            raise Refused(client.response()["message"])
        after = client.response()
        assert (after["request_seq"], after["success"]) == (8, True), cause


@pytest.mark.sanitized
def test_messages_may_be_split_joined_and_spelled_loosely(client):
    client.initialize(adapterID="sotdb")
    body = json.dumps(THREADS).encode()
    loose = b"Content-Type: application/json\ncontent-length:%d \n\n\xef\xbb\xbf%s\r\n" % (len(body) + 3, body)
    for byte in loose:
        client.write(bytes([byte]))
    client.write(frame(THREADS) * 500 + frame(THREADS)[:-1])
    client.process.stdin.close()
    assert all(client.response()["success"] for _ in range(501))
    assert "ended in the middle" in client.response()["message"]


def test_headers_within_headers_are_not_each_read_to_their_end(client):
    client.initialize(adapterID="sotdb")
    client.write(b"Content-Length: 1000000\r\n\r\n" * 30_000 + b" " * 1_000_000 + frame(THREADS))
    assert [client.response()["success"] for _ in range(3)] == [False, False, True]


def test_oversized_input_and_endless_output_take_no_memory(tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (128 << 20, 128 << 20))

    write(tmp_path, "flood.py", "import os\nfor _ in range(2500): os.write(1, b'x' * 65536)")
    with Client(cwd=tmp_path, preexec_fn=cap) as client:
        client.begin(program="flood.py")
        client.write(b"Content-Length: %d\r\n\r\n" % (160 << 20))
        assert "too long" in client.response()["message"]
        for _ in range(160):
            client.write(b" " * (1 << 20))
        assert client.threads(padding="x" * (15 << 20))["threads"]
        client.configurationDone()
        total = len(client.output("stdout"))  # Some may come ahead of that response.
        while (message := client.receive())["event"] != "exited":
            total += message["body"]["output"].count("x") * (message["body"]["category"] == "stdout")
            message.pop("body")
        assert total == 2500 * 65536


FAMILY = """
    import ctypes, os, signal, sotdb, sys, time
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if os.fork() == 0:
        os.setsid()
        if (daemon := os.fork()) == 0:
            time.sleep(600)
        print(daemon)
        os._exit(0)
    os.wait()
    print(os.getpid(), os.getppid())
    if sys.argv[1] == "stopped":
        sotdb.capture(lambda: sotdb.psdb.breakpoint())()
    elif sys.argv[1] == "flooding":
        while True:
            os.write(2, b" " * 65536)
    elif sys.argv[1] == "stuck":
        ctypes.PyDLL(None).sleep(600)
    """

LEAVING = {
    "disconnects": lambda client: client.send("disconnect"),
    "closes its output": lambda client: client.process.stdin.close(),
    "closes its input": lambda client: client.process.stdout.close(),
    "kills the adapter": lambda client: client.process.kill(),
    "interrupts the adapter": lambda client: client.process.send_signal(signal.SIGINT),
    "asks and then disconnects": lambda client: (client.send("threads"), client.send("disconnect")),
}


@pytest.mark.parametrize(
    ("state", "manner"),
    [
        *(("stopped", manner) for manner in LEAVING),
        ("ended", "closes its output"),
        ("flooding", "closes its output"),
        ("stuck", "kills the adapter"),
        ("stuck", "asks and then disconnects"),
    ],
)
def test_a_client_that_leaves_leaves_no_process(client, tmp_path, state, manner):
    write(tmp_path, "family.py", FAMILY)
    client.begin(program="family.py", args=[state]).configurationDone()
    while client.output("stdout").count("\n") < 2:
        client.receive()
    daemon, program, relay = map(int, client.output("stdout").split())
    assert is_running(daemon) and is_running(relay)
    LEAVING[manner](client)
    wait_until(lambda: not any(map(is_running, (daemon, program, relay, client.process.pid))))


def test_wrong_usage():
    run = sotdb("dap", "train.py")
    assert run.returncode == 2 and "launch request" in run.stderr
