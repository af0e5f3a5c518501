"""Real packages, unmodified, on oxpool's executor. Their servers listen on loopback only."""

import asyncio
import http.server
import io
import json
import subprocess
import sys
import threading

import pytest

import oxpool
from helpers import PATIENCE, run_child, until


@pytest.fixture
def executor(make):
    return make(oxpool.ThreadPoolExecutor, 4, "ours")


def on_our_worker(*_):
    return threading.current_thread().name.startswith("ours_")


def test_a_grpc_server(executor):
    grpc = pytest.importorskip("grpc")

    def echo(request, context):
        return request + str(on_our_worker()).encode()

    methods = {"Echo": grpc.unary_unary_rpc_method_handler(echo)}
    server = grpc.server(executor, [grpc.method_handlers_generic_handler("test", methods)])
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            call = channel.unary_unary("/test/Echo")
            replies = [call.future(b"%d" % n, timeout=PATIENCE) for n in range(20)]
            assert [reply.result() for reply in replies] == [b"%dTrue" % n for n in range(20)]
    finally:
        server.stop(None).wait()


def test_as_dasks_scheduler(executor):
    dask = pytest.importorskip("dask")
    total = dask.delayed(sum)([dask.delayed(on_our_worker)(n) for n in range(30)])
    assert total.compute(scheduler=executor) == 30


def test_as_a_distributed_workers_executor(executor, tmp_path):
    distributed = pytest.importorskip("distributed")

    async def main():
        loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}
        async with (
            distributed.Scheduler(port=0, **loopback) as scheduler,
            distributed.Worker(
                scheduler.address, executor=executor, local_directory=tmp_path, **loopback
            ),
            distributed.Client(scheduler.address, asynchronous=True) as client,
        ):
            return await client.gather(client.map(on_our_worker, range(20)))

    assert asyncio.run(main()) == [True] * 20


def test_tqdm(executor, monkeypatch):
    tqdm = pytest.importorskip("tqdm")
    from tqdm.contrib.concurrent import thread_map

    output, updates = io.StringIO(), []
    assert all(tqdm.tqdm(executor.map(on_our_worker, range(50)), total=50, file=output))
    assert "50/50" in output.getvalue()

    # thread_map updates from done-callbacks, which may come after it has closed its bar.
    class Counting(tqdm.tqdm):
        def update(self, n=1):
            updates.append(n)

    monkeypatch.setattr("concurrent.futures.ThreadPoolExecutor", lambda **_: executor)
    assert thread_map(on_our_worker, range(50), tqdm_class=Counting, file=output) == [True] * 50
    assert sum(updates) == 50


def test_requests_futures(executor):
    sessions = pytest.importorskip("requests_futures.sessions")

    class Echo(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(self.path.encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            with sessions.FuturesSession(executor=executor) as session:
                session.trust_env = False
                url = f"http://127.0.0.1:{server.server_port}"
                replies = [session.get(f"{url}/{n}") for n in range(10)]
                assert [reply.result().text for reply in replies] == [f"/{n}" for n in range(10)]
        finally:
            server.shutdown()
    assert executor.stats().completed == 10


def test_apscheduler(executor, monkeypatch):
    background = pytest.importorskip("apscheduler.schedulers.background")
    from apscheduler.events import EVENT_JOB_EXECUTED

    monkeypatch.setattr("concurrent.futures.ThreadPoolExecutor", lambda *_, **__: executor)
    scheduler, results = background.BackgroundScheduler(timezone="UTC"), []
    scheduler.add_listener(lambda event: results.append(event.retval), EVENT_JOB_EXECUTED)
    scheduler.add_job(on_our_worker, "interval", seconds=0.01, misfire_grace_time=None)
    scheduler.start()
    until(lambda: len(results) >= 3)
    scheduler.shutdown()
    assert all(results)


def test_coverage_sees_lines_that_run_on_workers(tmp_path):
    pytest.importorskip("coverage")
    lines = [
        "import oxpool",
        "def task():",
        "    return 1",
        "def unused():",
        "    return 2",
        "oxpool.ThreadPoolExecutor().submit(task).result()",
    ]
    (tmp_path / "script.py").write_text("\n".join(lines))
    for command in (["run", "script.py"], ["json"]):
        subprocess.run([sys.executable, "-m", "coverage", *command], cwd=tmp_path, check=True)
    report = json.loads((tmp_path / "coverage.json").read_text())
    assert report["files"]["script.py"]["missing_lines"] == [5]


def test_opentelemetry_traces_stay_intact():
    pytest.importorskip("opentelemetry.instrumentation.threading")
    # One worker serves both requests, so a context that it inherited at its start would show.
    source = """
        from opentelemetry.instrumentation.threading import ThreadingInstrumentor
        from opentelemetry.sdk.trace import TracerProvider
        tracer = TracerProvider().get_tracer("test")
        def parent_id(*_):
            with tracer.start_as_current_span("task") as span:
                return span.parent and span.parent.span_id
        ThreadingInstrumentor().instrument()
        executor = oxpool.ThreadPoolExecutor(1)
        for _ in range(2):
            with tracer.start_as_current_span("request") as span:
                parents = {executor.submit(parent_id).result(), *executor.map(parent_id, [1, 2])}
                print(parents == {span.get_span_context().span_id})
        print(executor.submit(parent_id).result())
    """
    assert run_child(source) == ["True", "True", "None"]
