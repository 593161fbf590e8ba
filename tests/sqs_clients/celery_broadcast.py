"""Starts two Celery workers on a broadcast queue, which kombu makes of a topic, and has both run one task."""

import os
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

from celery import Celery
from celery.signals import worker_ready
from kombu.common import Broadcast

from sns_support import ENDPOINT, Queue, sns, sqs

KEY, SECRET = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
WORKERS = ("first", "second")
everyone = Broadcast("everyone")
app = Celery("celery_broadcast", broker=f"sqs://{KEY}:{SECRET}@{urlsplit(ENDPOINT).netloc}")
app.conf.broker_transport_options = {
    "region": os.environ["AWS_REGION"],
    "is_secure": False,
    "wait_time_seconds": 1,
    "supports_fanout": True,
}
app.conf.task_queues = [everyone]
app.conf.task_routes = {"reload": {"queue": "everyone", "exchange": "everyone"}}
reports = Queue("reports")


def report(text):
    sqs.send_message(QueueUrl=reports.url, MessageBody=f"{os.environ['WORKER']} {text}")


@worker_ready.connect
def say_ready(**_):
    report("is ready")


@app.task(name="reload")
def reload(what):
    report(f"reloaded {what}")


def start(name):
    command = [sys.executable, "-m", "celery", "-A", "celery_broadcast", "worker", "--concurrency=1"]
    return subprocess.Popen(
        [*command, f"--hostname={name}", "--loglevel=INFO"],
        cwd=Path(__file__).parent,
        env=os.environ | {"WORKER": name},
    )


def main():
    workers = [start(name) for name in WORKERS]

    def all_report(text):
        heard: list[str] = []
        deadline = time.monotonic() + 180
        while len(heard) < len(WORKERS):
            assert all(worker.poll() is None for worker in workers) and time.monotonic() < deadline, heard
            heard += reports.bodies(wait=1)
        assert sorted(heard) == [f"{name} {text}" for name in WORKERS], heard

    try:
        all_report("is ready")
        [topic] = [
            one["TopicArn"] for one in sns.list_topics()["Topics"] if one["TopicArn"].endswith(":everyone")
        ]
        assert len(sns.list_subscriptions_by_topic(TopicArn=topic)["Subscriptions"]) == len(WORKERS)
        # Celery declares nothing for a broadcast, and kombu would then drop it as one to a direct exchange.
        reload.apply_async(["prïces"], declare=[everyone.exchange])
        all_report("reloaded prïces")
    finally:
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.wait()


if __name__ == "__main__":
    main()
