"""The examples do what they say."""

import os
import random
import re
import socket
import subprocess
import unittest
import zlib
from collections import Counter
from pathlib import Path

from tools import WATCHDOG_SECONDS, attempt, check_merge_sort, run, scratch

EXAMPLES = Path(os.environ["EXAMPLES"])


class Examples(unittest.TestCase):
    def test_the_checksum_agrees_with_zlib_and_skips_what_it_should(self):
        root = scratch() / "build"
        files = {f"d{size % 7}/f{size}": random.randbytes(size * 997) for size in range(200)}
        files["target"] = b"a file is not skipped for its name"
        skipped = {f"d0/{name}/f": b"x" for name in (".git", "build", ".venv", ".ruff_cache")}
        for name, content in (files | skipped).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content)
        (root / "loop").symlink_to(root)
        (root / "link").symlink_to(root / "target")
        os.mkfifo(root / "pipe")
        expected = [
            f"files: {len(files)}",
            f"bytes: {sum(map(len, files.values()))}",
            f"checksum: {sum(map(zlib.crc32, files.values())):016x}",
        ]
        self.assertEqual(run(EXAMPLES / "c/checksum", root).splitlines()[:3], expected)

    def test_the_checksum_names_a_directory_that_is_missing(self):
        result = attempt(EXAMPLES / "c/checksum", scratch() / "missing")
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertIn("missing: No such file", result.stderr)

    def test_the_heartbeat_retries_until_every_beat_is_sent(self):
        output = run(EXAMPLES / "c/heartbeat")
        self.assertEqual(re.findall(r"beat (\d) sent", output), list("123456"))
        self.assertEqual(re.findall(r"retrying in (\d+)", output), ["5", "10", "20"])

    def test_the_merge_sort_sorts(self):
        check_merge_sort(EXAMPLES / "c/merge_sort", is_shared=True)

    def test_the_tour_prints_its_results(self):
        expected = "answer: 42\ncaught: out of paper\na little later\nsquares: 332833500\n"
        self.assertEqual(run(EXAMPLES / "cpp/tour"), expected)


class Server(unittest.TestCase):
    def setUp(self):
        command = [EXAMPLES / "c/server", "0"]
        self.server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.addCleanup(self.server.communicate)
        self.addCleanup(self.server.kill)
        self.port = int(self.server.stdout.readline().rpartition(":")[2])

    def send(self, request):
        client = socket.create_connection(("127.0.0.1", self.port), WATCHDOG_SECONDS)
        self.addCleanup(client.close)
        client.sendall(request.encode())
        return client

    def get(self, path):
        return self.send(f"GET {path} HTTP/1.0\r\n\r\n")

    @staticmethod
    def status_of(client):
        with client, client.makefile() as answer:
            return int(answer.read().split()[1])

    def test_every_request_is_answered_under_overload_and_while_draining(self):
        statuses = Counter()
        # Bursts grow slower until one overloads the pool, however slow this machine is.
        for milliseconds in (50, 500, 5000):
            statuses.update(
                map(self.status_of, [self.get(f"/work/{milliseconds}") for _ in range(300)])
            )
            if statuses[503]:
                break
        self.assertEqual(set(statuses), {200, 503})

        in_flight = [self.get("/work/200") for _ in range(7)]
        # Requests are read in order, so this answer shows that the others were accepted.
        self.assertEqual(self.status_of(self.get("/work/0")), 200)
        self.server.terminate()
        self.assertEqual([self.status_of(client) for client in in_flight], [200] * 7)
        self.assertEqual(self.server.wait(WATCHDOG_SECONDS), 0)
        summary = f"completed {statuses[200] + 8}, rejected {statuses[503]}, largest 8 workers\n"
        self.assertEqual(self.server.stdout.readline(), summary)

    def test_bad_requests_are_answered_and_a_silent_client_does_not_stop_the_exit(self):
        self.send("")
        cut_short = self.send("GET /work")
        cut_short.shutdown(socket.SHUT_WR)
        self.assertEqual(self.status_of(cut_short), 400)
        self.assertEqual(self.status_of(self.get("/other")), 404)
        self.server.terminate()
        self.assertEqual(self.server.wait(WATCHDOG_SECONDS), 0)
