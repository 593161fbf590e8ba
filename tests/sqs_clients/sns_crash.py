"""Runs once `before` the server is killed and once `after`, and keeps what it saw in a file."""

import json
import sys
from pathlib import Path

from sns_support import Queue, create_topic, get, sns, subscribe, verify

NOTES = Path("before.json")
topic, ordered = create_topic("orders", SignatureVersion="2"), create_topic("orders.fifo", FifoTopic="true")
witness, enveloped, raw, fifo = map(Queue, ("witness", "enveloped", "raw", "ordered.fifo"))


def publish_in_order():
    reply = sns.publish(TopicArn=ordered, Message="once", MessageGroupId="g", MessageDeduplicationId="d")
    return [reply["MessageId"], reply["SequenceNumber"]]


def before():
    subscribe(topic, "sqs", witness.arn)
    subscribe(topic, "sqs", enveloped.arn)
    subscribe(
        topic,
        "sqs",
        raw.arn,
        RawMessageDelivery="true",
        FilterPolicy={"a": [1]},
        FilterPolicyScope="MessageBody",
    )
    subscribe(ordered, "sqs", fifo.arn, RawMessageDelivery="true")
    sns.publish(TopicArn=topic, Message='{"a":1}', Subject="héllo")
    [envelope] = witness.envelopes()
    certificate = get(envelope["SigningCertURL"]).decode()
    NOTES.write_text(json.dumps([envelope, certificate, publish_in_order()]))


def after():
    seen, certificate, first = json.loads(NOTES.read_text())
    [envelope] = enveloped.envelopes()
    verify(envelope)
    assert envelope | {"UnsubscribeURL": ""} == seen | {"UnsubscribeURL": ""}, (envelope, seen)
    assert get(envelope["SigningCertURL"]).decode() == certificate

    sns.publish(TopicArn=topic, Message='{"a":2}')
    assert [later["SigningCertURL"] for later in witness.envelopes()] == [seen["SigningCertURL"]]
    assert raw.bodies() == ['{"a":1}']
    assert publish_in_order() == first
    assert fifo.bodies() == ["once"]


{"before": before, "after": after}[sys.argv[1]]()
