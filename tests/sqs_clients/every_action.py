"""All 23 actions and both kinds of signature, through whichever botocore runs this."""

import json
import os
import time
import unittest
import urllib.error
import urllib.request

import botocore.session
from botocore.auth import SigV4Auth, SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import ClientError

ENDPOINT = os.environ["AWS_ENDPOINT_URL"]
session = botocore.session.get_session()
sqs = session.create_client("sqs", endpoint_url=ENDPOINT)
called: set[str] = set()
sqs.meta.events.register("before-call.sqs", lambda model, **_: called.add(model.name))


def tearDownModule():
    model = sqs.meta.service_model
    assert model.protocol == os.environ["EXPECTED_PROTOCOL"], model.protocol
    assert called == set(model.operation_names) and len(called) == 23, set(model.operation_names) - called


def create(name, **attributes):
    return sqs.create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]


def attributes_of(url):
    return sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["All"])["Attributes"]


def receive(url, **parameters):
    reply = sqs.receive_message(
        QueueUrl=url,
        MaxNumberOfMessages=10,
        AttributeNames=["All"],
        MessageAttributeNames=["All"],
        **parameters,
    )
    return reply.get("Messages", [])


def fetch(request):
    """Sends a request that botocore signed, and gives the status and the text."""
    prepared = request.prepare()
    plain = urllib.request.Request(
        prepared.url, prepared.body, dict(prepared.headers), method=prepared.method
    )
    try:
        with urllib.request.urlopen(plain) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()


class Actions(unittest.TestCase):
    def test_a_queues_life(self):
        url = sqs.create_queue(QueueName="life-a", tags={"a": "1", "b": "2"})["QueueUrl"]
        self.assertEqual(url, f"{ENDPOINT}/000000000000/life-a")
        self.assertEqual(sqs.get_queue_url(QueueName="life-a")["QueueUrl"], url)
        other = create("life-b")
        pages = sqs.get_paginator("list_queues").paginate(
            QueueNamePrefix="life", PaginationConfig={"PageSize": 1}
        )
        self.assertEqual([page["QueueUrls"] for page in pages], [[url], [other]])

        sqs.set_queue_attributes(QueueUrl=url, Attributes={"DelaySeconds": "3"})
        attributes = attributes_of(url)
        self.assertEqual((len(attributes), attributes["DelaySeconds"]), (12, "3"))
        self.assertEqual(attributes["QueueArn"], "arn:aws:sqs:eu-west-1:000000000000:life-a")

        sqs.tag_queue(QueueUrl=url, Tags={"c": ""})
        sqs.untag_queue(QueueUrl=url, TagKeys=["a"])
        self.assertEqual(sqs.list_queue_tags(QueueUrl=url)["Tags"], {"b": "2", "c": ""})

        sqs.add_permission(QueueUrl=url, Label="l", AWSAccountIds=["111111111111"], Actions=["SendMessage"])
        self.assertEqual(
            json.loads(attributes_of(url)["Policy"])["Statement"][0]["Action"], "SQS:SendMessage"
        )
        sqs.remove_permission(QueueUrl=url, Label="l")
        self.assertNotIn("Policy", attributes_of(url))

        sqs.send_message(QueueUrl=url, MessageBody="a")
        sqs.purge_queue(QueueUrl=url)
        self.assertEqual(attributes_of(url)["ApproximateNumberOfMessagesDelayed"], "0")
        sqs.delete_queue(QueueUrl=url)
        with self.assertRaises(sqs.exceptions.QueueDoesNotExist) as caught:
            sqs.get_queue_url(QueueName="life-a")
        self.assertEqual(
            caught.exception.response["Error"]["Code"], "AWS.SimpleQueueService.NonExistentQueue"
        )

    def test_a_message_comes_back_unchanged(self):
        url = create("single")
        body = " <a b='c'>\"&amp;\" 100%+\r\n\té😀 "
        attributes = {
            "text": {"DataType": "String.note", "StringValue": body},
            "number": {"DataType": "Number", "StringValue": "-1.5"},
            "bytes": {"DataType": "Binary", "BinaryValue": bytes(range(256))},
        }
        trace = {"AWSTraceHeader": {"DataType": "String", "StringValue": "Root=1-0-0"}}
        sent = sqs.send_message(
            QueueUrl=url, MessageBody=body, MessageAttributes=attributes, MessageSystemAttributes=trace
        )
        [first] = receive(url)
        self.assertEqual((first["Body"], first["MessageAttributes"]), (body, attributes))
        self.assertEqual(first["MD5OfMessageAttributes"], sent["MD5OfMessageAttributes"])
        self.assertEqual(first["Attributes"]["AWSTraceHeader"], "Root=1-0-0")

        sqs.change_message_visibility(QueueUrl=url, ReceiptHandle=first["ReceiptHandle"], VisibilityTimeout=0)
        [second] = receive(url, VisibilityTimeout=0)
        sqs.delete_message(QueueUrl=url, ReceiptHandle=second["ReceiptHandle"])
        self.assertEqual(receive(url), [])
        with self.assertRaises(sqs.exceptions.ReceiptHandleIsInvalid):
            sqs.delete_message(QueueUrl=url, ReceiptHandle="nonsense")

    def test_fifo_batches(self):
        url = create("batches.fifo", FifoQueue="true", ContentBasedDeduplication="true")
        bodies = [*"987654321", "\x00"]
        entries = [
            {"Id": f"m{n}", "MessageBody": body, "MessageGroupId": "g"} for n, body in enumerate(bodies)
        ]
        sent = sqs.send_message_batch(QueueUrl=url, Entries=entries)
        self.assertEqual([(bad["Id"], bad["SenderFault"]) for bad in sent["Failed"]], [("m9", True)])

        def receipts(**more):
            messages = receive(url)
            self.assertEqual([message["Body"] for message in messages], bodies[:9])
            return [{"Id": one["Body"], "ReceiptHandle": one["ReceiptHandle"], **more} for one in messages]

        sqs.change_message_visibility_batch(QueueUrl=url, Entries=receipts(VisibilityTimeout=0))
        self.assertEqual(len(sqs.delete_message_batch(QueueUrl=url, Entries=receipts())["Successful"]), 9)
        with self.assertRaises(sqs.exceptions.EmptyBatchRequest):
            sqs.delete_message_batch(QueueUrl=url, Entries=[])

    def test_dead_letters_move_back(self):
        dead = create("dead")
        arn = attributes_of(dead)["QueueArn"]
        policy = json.dumps({"deadLetterTargetArn": arn, "maxReceiveCount": 1})
        url = create("failing", RedrivePolicy=policy, VisibilityTimeout="0")
        self.assertEqual(sqs.list_dead_letter_source_queues(QueueUrl=dead)["queueUrls"], [url])
        for _ in range(3):
            sqs.send_message_batch(QueueUrl=url, Entries=[{"Id": n, "MessageBody": n} for n in "0123456789"])
            self.assertEqual([len(receive(url)), len(receive(url))], [10, 0])

        slow = sqs.start_message_move_task(SourceArn=arn, MaxNumberOfMessagesPerSecond=1)["TaskHandle"]
        moved = sqs.cancel_message_move_task(TaskHandle=slow)["ApproximateNumberOfMessagesMoved"]
        sqs.start_message_move_task(SourceArn=arn)
        deadline = time.monotonic() + 60
        while (tasks := sqs.list_message_move_tasks(SourceArn=arn, MaxResults=2)["Results"])[0][
            "Status"
        ] == "RUNNING":
            self.assertLess(time.monotonic(), deadline)
        summary = [(task["Status"], task["ApproximateNumberOfMessagesMoved"]) for task in tasks]
        self.assertEqual(summary, [("COMPLETED", 30 - moved), ("CANCELLED", moved)])
        self.assertEqual(attributes_of(url)["ApproximateNumberOfMessages"], "30")


class Signatures(unittest.TestCase):
    def test_wrong_credentials(self):
        for key, code in [("root", "SignatureDoesNotMatch"), ("nobody", "InvalidClientTokenId")]:
            client = session.create_client(
                "sqs", endpoint_url=ENDPOINT, aws_access_key_id=key, aws_secret_access_key="x"
            )
            with self.assertRaises(ClientError) as caught:
                client.list_queues()
            response = caught.exception.response
            self.assertEqual(
                (response["Error"]["Code"], response["ResponseMetadata"]["HTTPStatusCode"]), (code, 403)
            )

    def test_a_presigned_url_does_only_what_was_signed(self):
        url = create("presigned")
        request = AWSRequest("GET", url, params={"Action": "SendMessage", "MessageBody": "a b+é~*/"})
        SigV4QueryAuth(session.get_credentials(), "sqs", "eu-west-1", expires=600).add_auth(request)
        self.assertEqual(fetch(request)[0], 200)
        request.url = request.url.replace("SendMessage", "DeleteQueue")
        self.assertEqual(fetch(request)[0], 403)
        self.assertEqual([message["Body"] for message in receive(url)], ["a b+é~*/"])

    def test_the_body_must_be_the_one_that_was_signed(self):
        request = AWSRequest("POST", create("signed"), data=b"Action=ListQueueTags")
        SigV4Auth(session.get_credentials(), "sqs", "us-east-2").add_auth(request)
        self.assertEqual(fetch(request)[0], 200)
        request.data = b"Action=DeleteQueue"
        self.assertIn("<Code>SignatureDoesNotMatch</Code>", fetch(request)[1])


if __name__ == "__main__":
    unittest.main()
