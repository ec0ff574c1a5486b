"""Starts servers, and speaks the protocol by hand where no client would."""

import base64
import hashlib
import hmac
import os
import re
import socket
import struct
import subprocess
import time
import urllib.request
from pathlib import Path

import psycopg

HEADWATER = os.environ["HEADWATER"]
POSTGRES_BIN = Path(os.environ["POSTGRES_BIN"])
PASSWORD = "open sesame"


def shell(warehouse, *statements):
    """The rows of statements that run in a process of their own, as CSV without the header."""
    flags = [word for statement in statements for word in ("-c", statement)]
    command = [HEADWATER, "--warehouse", warehouse, "-q", *flags]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[1:]


def verifier(password):
    made = subprocess.run(
        [HEADWATER, "verifier"], input=password + "\n", check=True, capture_output=True, text=True
    )
    return made.stdout.strip()


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


class Server:
    def __init__(self, folder, *flags, password=PASSWORD):
        self.warehouse, self.log_file = folder / "warehouse", folder / "log"
        command = [HEADWATER, "--warehouse", self.warehouse, "serve", *flags]
        command += ["--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0"]
        with self.log_file.open("a") as log:
            environment = os.environ | {"HEADWATER_PASSWORD": password}
            self.process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=log, text=True, env=environment
            )
        line = self.process.stdout.readline()
        assert line.startswith("Listening on"), self.log()
        self.port = int(line.rsplit(":", 1)[1])
        self.pages = self.process.stdout.readline().split()[-1].removesuffix("/metrics")
        self.url = (
            f"postgresql://headwater:{PASSWORD.replace(' ', '%20')}@127.0.0.1:{self.port}/any"
        )

    def connect(self, **settings):
        return psycopg.connect(self.url, **{"autocommit": True} | settings)

    def psql(self, *flags, program=POSTGRES_BIN / "psql", **more):
        command = [program, "-X", "-v", "ON_ERROR_STOP=1", self.url, *flags]
        done = subprocess.run(command, capture_output=True, text=True, **more)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout

    def page(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self.pages + path) as page:
            return page.read().decode()

    def metric(self, name):
        found = re.search(rf"^headwater_{re.escape(name)} (\S+)$", self.page("/metrics"), re.M)
        return float(found[1])

    def resident_bytes(self):
        pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE")

    def log(self):
        return self.log_file.read_text()

    def stop(self):
        self.process.kill()
        self.process.communicate()
        assert "panicked" not in self.log()


def text(*texts):
    return b"".join(own.encode() + b"\0" for own in texts)


def message(kind, body=b""):
    return kind + struct.pack("!i", len(body) + 4) + body


def parse(sql, name="", types=()):
    return message(b"P", text(name, sql) + struct.pack(f"!h{len(types)}I", len(types), *types))


def bind(*values, statement="", portal="", binary=False):
    body = text(portal, statement) + struct.pack("!hhh", 1, binary, len(values))
    body += b"".join(struct.pack("!i", len(value)) + value for value in values)
    return message(b"B", body + b"\0\0")


def execute(portal="", rows=0):
    return message(b"E", text(portal) + struct.pack("!i", rows))


def query(sql):
    return message(b"Q", text(sql))


SYNC = message(b"S")
STARTUP = message(b"", struct.pack("!hh", 3, 0) + text("user", "headwater", ""))


class Wire:
    def __init__(self, server, logs_in=True):
        self.socket = socket.create_connection(("127.0.0.1", server.port), timeout=60)
        self.file = self.socket.makefile("rb")
        if logs_in:
            self.log_in()

    def log_in(self):
        self.send(STARTUP)
        self.receive()
        first = b"n=,r=nonce"
        self.send(message(b"p", text("SCRAM-SHA-256") + struct.pack("!i", 13) + b"n,," + first))
        challenge = self.receive()[1][4:]
        nonce, salt, rounds = (part[2:] for part in challenge.split(b","))
        key = hashlib.pbkdf2_hmac("sha256", PASSWORD.encode(), base64.b64decode(salt), int(rounds))
        key = hmac.digest(key, b"Client Key", "sha256")
        last = b"c=biws,r=" + nonce
        signed = hmac.digest(
            hashlib.sha256(key).digest(), b",".join([first, challenge, last]), "sha256"
        )
        proof = base64.b64encode(bytes(a ^ b for a, b in zip(key, signed, strict=True)))
        self.send(message(b"p", last + b",p=" + proof))
        self.key = dict(self.until_ready())[b"K"]

    def send(self, *messages):
        self.socket.sendall(b"".join(messages))

    def receive(self):
        """`None` once the server has hung up."""
        try:
            head = self.file.read(5)
        except ConnectionResetError:
            return None
        return (head[:1], self.file.read(struct.unpack("!i", head[1:])[0] - 4)) if head else None

    def until_ready(self):
        found = []
        while (not found or found[-1][0] != b"Z") and (following := self.receive()):
            found.append(following)
        return found

    def talk(self, *messages):
        """The kinds of the answers, with an error's code and a command's tag."""
        self.send(*messages)
        return " ".join(_summary(kind, body) for kind, body in self.until_ready())

    def close(self):
        self.file.close()
        self.socket.close()


def _summary(kind, body):
    if kind == b"E":
        return re.search(b"\0C(.{5})\0", body)[1].decode()
    if kind == b"C":
        return f"[{body[:-1].decode()}]"
    return (kind + body if kind == b"Z" else kind).decode()
