"""Starts a Celery worker on these tasks, gives it work, and reads what it did from a second queue."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import urlsplit

import boto3
from celery import Celery

KEY, SECRET = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
app = Celery("celery_tasks", broker=f"sqs://{KEY}:{SECRET}@{urlsplit(os.environ['AWS_ENDPOINT_URL']).netloc}")
app.conf.broker_transport_options = {
    "region": os.environ["AWS_REGION"],
    "is_secure": False,
    "wait_time_seconds": 1,
}
app.conf.task_acks_late = True


def report(name, value):
    boto3.client("sqs").send_message(QueueUrl="reports", MessageBody=json.dumps({name: value}))


@app.task(name="add")
def add(first, second):
    report("sum", first + second)


@app.task(name="flaky", bind=True, max_retries=5)
def flaky(task):
    if task.request.retries < 2:
        raise task.retry(countdown=1)
    report("retries", task.request.retries)


@app.task(name="later")
def later(not_before):
    report("waited", time.time() >= not_before)


def main():
    sqs = boto3.resource("sqs")
    reports = sqs.create_queue(QueueName="reports")
    add.delay(2, 3)
    flaky.delay()
    tasks = sqs.get_queue_by_name(QueueName="celery")

    def unfinished():
        tasks.reload()
        return sum(
            int(tasks.attributes[f"ApproximateNumberOfMessages{state}"]) for state in ("", "NotVisible")
        )

    command = [
        sys.executable,
        "-m",
        "celery",
        "-A",
        "celery_tasks",
        "worker",
        "--concurrency=1",
        "--loglevel=INFO",
    ]
    worker = subprocess.Popen(command, cwd=Path(__file__).parent)
    try:
        done: dict[str, object] = {}
        deadline = time.monotonic() + 180
        while len(done) < 3 or unfinished():
            assert worker.poll() is None and time.monotonic() < deadline, done
            for message in reports.receive_messages(WaitTimeSeconds=1):
                done |= json.loads(message.body)
                message.delete()
                if "sum" in message.body:
                    # The worker is up now, so only the countdown can hold this one back.
                    later.apply_async([time.time() + 2], countdown=2)
        assert done == {"sum": 5, "retries": 2, "waited": True}, done
    finally:
        worker.terminate()
        worker.wait()


if __name__ == "__main__":
    main()
