"""boto3's resource interface, with nothing set but the endpoint."""

import boto3

sqs = boto3.resource("sqs")
sqs.create_queue(QueueName="jobs", Attributes={"VisibilityTimeout": "60"})
queue = sqs.get_queue_by_name(QueueName="jobs")
assert [listed.url for listed in sqs.queues.all()] == [queue.url]

queue.send_messages(Entries=[{"Id": body, "MessageBody": body} for body in "abc"])
messages = queue.receive_messages(
    MaxNumberOfMessages=10, WaitTimeSeconds=20, MessageSystemAttributeNames=["All"]
)
assert [message.body for message in messages] == ["a", "b", "c"]
assert messages[0].attributes["ApproximateReceiveCount"] == "1"

messages[0].delete()
messages[1].change_visibility(VisibilityTimeout=0)
queue.reload()
counts = [queue.attributes[f"ApproximateNumberOfMessages{state}"] for state in ("", "NotVisible")]
assert counts == ["1", "1"], counts
