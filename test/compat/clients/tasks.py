"""A Celery worker, in a process of its own, does tasks and answers remote control."""

import pathlib
import subprocess
import sys
import unittest

import celery

app = celery.Celery("tasks", broker="amqp://localhost", backend="rpc://")
app.conf.task_acks_late = True


@app.task(name="add")
def add(a, b):
    return a + b


@app.task(name="stumble", bind=True)
def stumble(self):
    if self.request.retries < 2:
        raise self.retry(countdown=0.1)
    return self.request.retries


class Celery(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        command = ["-m", "celery", "--quiet", "--app", "tasks", "worker", "--concurrency", "2", "--loglevel", "error"]
        cls.worker = subprocess.Popen([sys.executable, "-B", "-W", "ignore", *command], cwd=pathlib.Path(__file__).parent)
        cls.addClassCleanup(cls.worker.wait)
        cls.addClassCleanup(cls.worker.terminate)

    def test_results(self):
        results = [add.delay(n, n) for n in range(20)]
        self.assertEqual([result.get(timeout=60) for result in results], list(range(0, 40, 2)))

    def test_retries(self):
        self.assertEqual(stumble.delay().get(timeout=60), 2)

    def test_remote_control(self):
        add.delay(0, 0).get(timeout=60)  # The worker is up.
        (answer,) = app.control.ping(timeout=60, limit=1)
        self.assertEqual(list(answer.values()), [{"ok": "pong"}])


if __name__ == "__main__":
    unittest.main()
