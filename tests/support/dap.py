"""A client of `sotdb dap` that also holds it to the protocol's rules of framing and order."""

import json
import os
import select
import subprocess
import sys
import time

from support.debugging import ROOT, TIME_LIMIT, environment

PROGRAMS = ROOT / "tests" / "integration" / "debugger" / "dap" / "programs"


class Refused(Exception):
    pass


def frame(message):
    body = message if isinstance(message, bytes) else json.dumps(message).encode()
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as file:
            return file.read().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until(condition):
    deadline = time.monotonic() + TIME_LIMIT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Client:
    """Use it in a `with` statement. `client.next(threadId=1)` sends that request and gives the response's body."""

    def __init__(self, cwd=PROGRAMS, preexec_fn=None, **variables):
        self.process = subprocess.Popen(
            [sys.executable, "-m", "sotdb", "dap"],
            cwd=cwd,
            env=environment(**variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            preexec_fn=preexec_fn,
        )
        self.unread = bytearray()
        self.received = []
        self.events = []  # Those that no call of event() has taken yet.
        self.last_request = 0
        self.thread = None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.stdout.close()
        self.process.stdin.close()
        self.process.wait(TIME_LIMIT)

    def __getattr__(self, command):
        return lambda **arguments: self.request(command.rstrip("_"), arguments)

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def _read_more(self):
        assert select.select([self.process.stdout], [], [], TIME_LIMIT)[0], self.received[-5:]
        chunk = os.read(self.process.stdout.fileno(), 1 << 20)
        assert chunk, f"the server has gone after {self.received[-5:]}"
        self.unread += chunk

    def receive(self):
        while b"\r\n\r\n" not in self.unread:
            self._read_more()
        start = self.unread.index(b"\r\n\r\n") + 4
        assert self.unread.startswith(b"Content-Length: "), self.unread[:200]
        end = start + int(self.unread[16:start])
        while len(self.unread) < end:
            self._read_more()
        message = json.loads(self.unread[start:end].decode("utf-8"))
        del self.unread[:end]
        json.dumps(message, ensure_ascii=False).encode("utf-8")  # Strict clients refuse a lone surrogate.
        self.received.append(message)
        assert message["seq"] == len(self.received)
        if message["type"] == "event":
            self.events.append(message)
        return message

    def send(self, command, arguments=None):
        self.last_request += 1
        self.write(frame({"seq": self.last_request, "type": "request", "command": command, "arguments": arguments}))

    def response(self):
        while (message := self.receive())["type"] != "response":
            pass
        return message

    def request(self, command, arguments=None):
        self.send(command, arguments)
        response = self.response()
        assert (response["request_seq"], response["command"]) == (self.last_request, command)
        if not response["success"]:
            raise Refused(response["message"])
        return response.get("body")

    def event(self, name):
        """The body of the next event of this name."""
        while not (found := [event for event in self.events if event["event"] == name]):
            assert not any(event["event"] == "terminated" for event in self.events), self.output()[-3000:]
            self.receive()
        self.events.remove(found[0])
        return found[0].get("body")

    def output(self, category=None):
        bodies = [message["body"] for message in self.received if message.get("event") == "output"]
        return "".join(body["output"] for body in bodies if category in (None, body["category"]))

    def await_output(self, text):
        while text not in self.output():
            self.receive()

    def begin(self, **launch):
        """Initializes and launches. The program starts at go()."""
        self.capabilities = self.initialize(adapterID="sotdb")
        assert not self.events
        self.event("initialized")
        self.launch(**launch)
        return self

    def go(self, command="configurationDone", **arguments):
        """Moves, and gives the body of the `stopped` event, which must follow the response."""
        self.request(command, {"threadId": self.thread or 1} | arguments)
        assert not any(event["event"] == "stopped" for event in self.events)
        stop = self.event("stopped")
        self.thread = stop["threadId"]
        return stop

    def finish(self, command="continue"):
        """Lets the program run to its end, and gives its exit status."""
        self.request(command, {"threadId": self.thread or 1})
        status = self.event("exited")["exitCode"]
        self.event("terminated")
        assert not any(event["event"] == "stopped" for event in self.events)
        return status

    def break_at(self, path, *breakpoints):
        items = [{"line": each} if isinstance(each, int) else each for each in breakpoints]
        return self.setBreakpoints(source={"path": str(path)}, breakpoints=items)["breakpoints"]

    def frames(self):
        return self.stackTrace(threadId=self.thread)["stackFrames"]

    def where(self):
        return [(each["name"], each["line"]) for each in self.frames()]

    def children(self, parent, **options):
        rows = self.variables(variablesReference=parent["variablesReference"], **options)["variables"]
        return {row["name"]: row for row in rows}

    def scope(self, name, level=0):
        scopes = self.scopes(frameId=self.frames()[level]["id"])["scopes"]
        return self.children(next(each for each in scopes if each["name"] == name))

    def values(self, name="Locals", level=0):
        return {key: row["value"] for key, row in self.scope(name, level).items()}

    def console(self, text, level=0):
        return self.evaluate(expression=text, context="repl", frameId=self.frames()[level]["id"])["result"]
