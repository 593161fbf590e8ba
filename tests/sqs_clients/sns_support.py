"""What the SNS scripts share: clients, queues, an HTTP endpoint, and a check of signatures."""

import base64
import json
import os
import queue
import threading
import urllib.request
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import boto3
from botocore.exceptions import ClientError
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

ENDPOINT = os.environ["AWS_ENDPOINT_URL"]
PATIENCE_SECONDS = 60
NOTIFICATION_FIELDS = ("Message", "MessageId", "Subject", "Timestamp", "TopicArn", "Type")
CONFIRMATION_FIELDS = ("Message", "MessageId", "SubscribeURL", "Timestamp", "Token", "TopicArn", "Type")

sns, sqs = (boto3.client(service, endpoint_url=ENDPOINT) for service in ("sns", "sqs"))


def refusal(call, **parameters):
    """The code and the message with which a call fails."""
    try:
        call(**parameters)
    except ClientError as error:
        return error.response["Error"]["Code"], error.response["Error"]["Message"]
    raise AssertionError(f"{call.__name__} took {parameters}")


def get(url):
    """Follows a link in an envelope, with no credentials. It must lead to the server."""
    assert url.startswith(ENDPOINT + "/"), url
    with urllib.request.urlopen(url, timeout=PATIENCE_SECONDS) as reply:
        return reply.read()


def verify(envelope):
    """Raises unless the envelope is signed as AWS's documentation specifies."""
    key = x509.load_pem_x509_certificate(get(envelope["SigningCertURL"])).public_key()
    assert isinstance(key, rsa.RSAPublicKey)
    fields = NOTIFICATION_FIELDS if envelope["Type"] == "Notification" else CONFIRMATION_FIELDS
    signed = "".join(f"{name}\n{envelope[name]}\n" for name in fields if name in envelope)
    digest = {"1": hashes.SHA1(), "2": hashes.SHA256()}[envelope["SignatureVersion"]]
    key.verify(base64.b64decode(envelope["Signature"]), signed.encode(), padding.PKCS1v15(), digest)


def create_topic(name, **attributes):
    return sns.create_topic(Name=name, Attributes=attributes)["TopicArn"]


def subscribe(topic, protocol, endpoint, **attributes):
    """Attributes that are not strings are given as JSON."""
    texts = {
        name: value if isinstance(value, str) else json.dumps(value) for name, value in attributes.items()
    }
    reply = sns.subscribe(
        TopicArn=topic, Protocol=protocol, Endpoint=endpoint, Attributes=texts, ReturnSubscriptionArn=True
    )
    return reply["SubscriptionArn"]


class Queue:
    def __init__(self, name):
        attributes = {"FifoQueue": "true"} if name.endswith(".fifo") else {}
        self.url = sqs.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]
        reply = sqs.get_queue_attributes(QueueUrl=self.url, AttributeNames=["QueueArn"])
        self.arn = reply["Attributes"]["QueueArn"]

    def take(self, wait=0):
        """Up to ten messages, deleted. A publish is answered once its copies are stored, so they need no wait."""
        messages = sqs.receive_message(
            QueueUrl=self.url,
            MaxNumberOfMessages=10,
            WaitTimeSeconds=wait,
            MessageAttributeNames=["All"],
            MessageSystemAttributeNames=["All"],
        ).get("Messages", [])
        for message in messages:
            sqs.delete_message(QueueUrl=self.url, ReceiptHandle=message["ReceiptHandle"])
        return messages

    def bodies(self, wait=0):
        return [message["Body"] for message in self.take(wait)]

    def envelopes(self, wait=0):
        return [json.loads(body) for body in self.bodies(wait)]


class Post(NamedTuple):
    headers: Message
    body: str

    @property
    def envelope(self):
        return json.loads(self.body)


class Endpoint:
    """Listens on loopback, and answers with `statuses` in turn, and then with 200."""

    def __init__(self):
        posts: queue.Queue[Post] = queue.Queue()
        statuses: list[int] = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"])).decode()
                self.send_response(statuses.pop(0) if statuses else 200)
                self.send_header("Content-Length", "0")
                self.end_headers()
                posts.put(Post(self.headers, body))

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.posts, self.statuses, self.url = posts, statuses, f"http://127.0.0.1:{server.server_port}/in"

    def next(self):
        return self.posts.get(timeout=PATIENCE_SECONDS)

    def join(self, topic, **attributes):
        """Subscribes and confirms, and gives the subscription's ARN."""
        arn = subscribe(topic, "http", self.url, **attributes)
        get(self.next().envelope["SubscribeURL"])
        return arn
