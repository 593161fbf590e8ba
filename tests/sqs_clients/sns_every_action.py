"""All 21 of SNS's actions on topics, through boto3, with each kind of subscriber."""

import hashlib
import json
import os
import unittest
import urllib.error
import urllib.request

import boto3
from cryptography.exceptions import InvalidSignature

from sns_support import ENDPOINT, Endpoint, Queue, create_topic, get, refusal, sns, sqs, subscribe, verify

CHECKS_TOKENS = os.environ["CHECKS_TOKENS"] == "true"
ACCOUNT = boto3.client("sts", endpoint_url=ENDPOINT).get_caller_identity()["Account"]
AWKWARD = 'é😀 "\\\r\n<&>+%41'
ATTRIBUTES = {
    "colour": {"DataType": "String", "StringValue": "réd"},
    "price": {"DataType": "Number", "StringValue": "10.5"},
    "bytes": {"DataType": "Binary", "BinaryValue": b"\x00\xff"},
}
called: set[str] = set()
sns.meta.events.register("before-call.sns", lambda model, **_: called.add(model.name))


def tearDownModule():
    assert len(called) == 21, sorted(called)


def topic_attributes(arn):
    return sns.get_topic_attributes(TopicArn=arn)["Attributes"]


def subscription_attributes(arn):
    return sns.get_subscription_attributes(SubscriptionArn=arn)["Attributes"]


def change(arn, name, value):
    sns.set_subscription_attributes(SubscriptionArn=arn, AttributeName=name, AttributeValue=value)


def subscriptions_of(topic):
    return sns.list_subscriptions_by_topic(TopicArn=topic)["Subscriptions"]


def subscribed_queue(topic, name, **attributes):
    queue = Queue(name)
    subscribe(topic, "sqs", queue.arn, **attributes)
    return queue


def native(path, body=None):
    """A call to the HTTP API of a server that checks no tokens."""
    data = None if body is None else json.dumps(body).encode()
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(f"{ENDPOINT}/v1/projects/default{path}", data, headers)
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)


class Case(unittest.TestCase):
    maxDiff = None

    def assertHas(self, actual, **expected):
        self.assertEqual({name: actual.get(name) for name in expected}, expected)


class Topics(Case):
    def test_a_topic_is_made_once_changed_and_deleted(self):
        topic = create_topic("life", DisplayName="Life")
        self.assertEqual(topic, f"arn:aws:sns:eu-west-1:{ACCOUNT}:life")
        self.assertEqual(create_topic("life"), topic)
        with self.assertRaisesRegex(sns.exceptions.InvalidParameterException, "different attributes"):
            create_topic("life", DisplayName="Other")
        sns.set_topic_attributes(TopicArn=topic, AttributeName="DisplayName", AttributeValue="<é&>")
        attributes = topic_attributes(topic)
        self.assertHas(attributes, TopicArn=topic, Owner=ACCOUNT, DisplayName="<é&>", FifoTopic=None)
        self.assertEqual(json.loads(attributes["Policy"])["Statement"][0]["Resource"], topic)

        queue = subscribed_queue(topic, "life")
        sns.publish(TopicArn=topic, Message="kept")
        for _ in range(2):
            sns.delete_topic(TopicArn=topic)
        with self.assertRaisesRegex(sns.exceptions.NotFoundException, "Topic does not exist"):
            sns.publish(TopicArn=topic, Message="lost")
        self.assertEqual([envelope["Message"] for envelope in queue.envelopes()], ["kept"])
        self.assertEqual(subscriptions_of(create_topic("life")), [])

    def test_lists_come_in_pages(self):
        def listed(action, items, field, **parameters):
            pages = [page[items] for page in sns.get_paginator(action).paginate(**parameters)]
            self.assertEqual((len(pages), len(pages[0])), (2, 100), action)
            values = [item[field] for page in pages for item in page]
            self.assertEqual(len(values), len(set(values)), action)
            return set(values)

        topics = [create_topic(f"page-{number}") for number in range(101)]
        queues = [f"arn:aws:sqs:eu-west-1:{ACCOUNT}:page-{number}" for number in range(101)]
        arns = {subscribe(topics[0], "sqs", queue) for queue in queues}
        self.assertLessEqual(set(topics), listed("list_topics", "Topics", "TopicArn"))
        by_topic = listed(
            "list_subscriptions_by_topic", "Subscriptions", "SubscriptionArn", TopicArn=topics[0]
        )
        self.assertEqual(by_topic, arns)
        everything = (
            sns.get_paginator("list_subscriptions").paginate().search("Subscriptions[].SubscriptionArn")
        )
        self.assertCountEqual([arn for arn in everything if arn.startswith(f"{topics[0]}:")], arns)
        self.assertNotIn("topic", json.dumps(sqs.list_queues().get("QueueUrls")))

    def test_tags(self):
        topic = sns.create_topic(Name="tagged", Tags=[{"Key": "team", "Value": "a"}])["TopicArn"]
        tags = [{"Key": "team", "Value": "é"}, {"Key": "cost centre", "Value": ""}]
        sns.tag_resource(ResourceArn=topic, Tags=[*tags, {"Key": "old", "Value": "b"}])
        sns.untag_resource(ResourceArn=topic, TagKeys=["old", "unknown"])
        self.assertCountEqual(sns.list_tags_for_resource(ResourceArn=topic)["Tags"], tags)
        with self.assertRaises(sns.exceptions.ResourceNotFoundException):
            sns.list_tags_for_resource(ResourceArn=topic + "-not")

    def test_permissions(self):
        topic = create_topic("permitted")
        before = json.loads(topic_attributes(topic)["Policy"])
        sns.add_permission(
            TopicArn=topic, Label="shop", AWSAccountId=["123456789012"], ActionName=["Publish"]
        )
        added = json.loads(topic_attributes(topic)["Policy"])["Statement"][1]
        self.assertHas(
            added, Sid="shop", Action="SNS:Publish", Principal={"AWS": "arn:aws:iam::123456789012:root"}
        )
        sns.remove_permission(TopicArn=topic, Label="shop")
        self.assertEqual(json.loads(topic_attributes(topic)["Policy"]), before)

    def test_a_data_protection_policy_is_kept_unless_tokens_are_checked(self):
        topic = create_topic("protected")
        policy = {"Name": "protection", "Version": "2021-06-01", "Statement": []}
        request = {"ResourceArn": topic, "DataProtectionPolicy": json.dumps(policy)}
        if CHECKS_TOKENS:
            self.assertIn("does not apply it", refusal(sns.put_data_protection_policy, **request)[1])
        else:
            sns.put_data_protection_policy(**request)
        kept = sns.get_data_protection_policy(ResourceArn=topic).get("DataProtectionPolicy")
        self.assertEqual(json.loads(kept or "null"), None if CHECKS_TOKENS else policy)


class Queues(Case):
    def test_a_subscription_is_made_once_changed_and_removed(self):
        topic, queue = create_topic("joined"), Queue("joined")
        arn = sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=queue.arn)["SubscriptionArn"]
        self.assertEqual(subscribe(topic, "sqs", queue.arn, RawMessageDelivery="false"), arn)
        listed = {
            "SubscriptionArn": arn,
            "Owner": ACCOUNT,
            "Protocol": "sqs",
            "Endpoint": queue.arn,
            "TopicArn": topic,
        }
        self.assertEqual(subscriptions_of(topic), [listed])
        self.assertHas(
            subscription_attributes(arn), **listed, PendingConfirmation="false", RawMessageDelivery="false"
        )
        self.assertHas(topic_attributes(topic), SubscriptionsConfirmed="1", SubscriptionsPending="0")

        change(arn, "RawMessageDelivery", "True")
        sns.publish(TopicArn=topic, Message="bare")
        for _ in range(2):
            sns.unsubscribe(SubscriptionArn=arn)
        sns.publish(TopicArn=topic, Message="unheard")
        self.assertEqual(queue.bodies(), ["bare"])
        self.assertEqual(
            refusal(subscription_attributes, arn=arn), ("NotFound", "Subscription does not exist")
        )

    def test_envelopes_are_signed_in_both_versions(self):
        for version in "12":
            topic, queue = (
                create_topic(f"signed-{version}", SignatureVersion=version),
                Queue(f"signed-{version}"),
            )
            arn = subscribe(topic, "sqs", queue.arn)
            sent = sns.publish(TopicArn=topic, Message=AWKWARD, Subject='é "a"', MessageAttributes=ATTRIBUTES)
            sns.publish(TopicArn=topic, Message="plain")
            messages = queue.take()
            full, plain = (json.loads(message["Body"]) for message in messages)
            self.assertHas(
                full,
                Type="Notification",
                MessageId=sent["MessageId"],
                TopicArn=topic,
                Message=AWKWARD,
                Subject='é "a"',
                SignatureVersion=version,
                UnsubscribeURL=f"{ENDPOINT}/?Action=Unsubscribe&SubscriptionArn={arn}",
                MessageAttributes={
                    "colour": {"Type": "String", "Value": "réd"},
                    "price": {"Type": "Number", "Value": "10.5"},
                    "bytes": {"Type": "Binary", "Value": "AP8="},
                },
            )
            self.assertRegex(full["Timestamp"], r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$")
            self.assertEqual(full.keys() - plain.keys(), {"Subject", "MessageAttributes"})
            self.assertNotEqual(messages[0]["MessageId"], sent["MessageId"])
            digest = hashlib.md5(messages[0]["Body"].encode()).hexdigest()
            self.assertHas(messages[0], MD5OfBody=digest, MessageAttributes=None)
            verify(full)
            verify(plain)
            self.assertRaises(InvalidSignature, verify, full | {"Subject": "forged"})

    def test_raw_delivery_has_the_attributes_and_the_group(self):
        topic = create_topic("raw")
        queue = subscribed_queue(topic, "raw", RawMessageDelivery="true")
        sns.publish(TargetArn=topic, Message=AWKWARD, MessageAttributes=ATTRIBUTES, MessageGroupId="tenant")
        [message] = queue.take()
        self.assertHas(message, Body=AWKWARD, MessageAttributes=ATTRIBUTES)
        self.assertHas(message["Attributes"], MessageGroupId="tenant")

    def test_a_batch_is_taken_whole_or_not_at_all(self):
        topic = create_topic("batched")
        queue = subscribed_queue(topic, "batched")
        entries = [{"Id": f"m{number}", "Message": str(number), "Subject": "s"} for number in range(10)]
        reply = sns.publish_batch(TopicArn=topic, PublishBatchRequestEntries=entries)
        self.assertEqual(reply["Failed"], [])
        envelopes = queue.envelopes()
        arrived = [{"Id": f"m{one['Message']}", "MessageId": one["MessageId"]} for one in envelopes]
        self.assertEqual((reply["Successful"], len(arrived)), (arrived, 10))
        for envelope in envelopes:
            verify(envelope)

        odd = {"Id": "odd", "Message": "{}", "MessageStructure": "json"}
        for bad, error in [
            ([*entries, odd], sns.exceptions.TooManyEntriesInBatchRequestException),
            ([entries[0], entries[0]], sns.exceptions.BatchEntryIdsNotDistinctException),
            ([entries[0], odd], sns.exceptions.InvalidParameterException),
            ([], sns.exceptions.EmptyBatchRequestException),
        ]:
            self.assertRaises(error, sns.publish_batch, TopicArn=topic, PublishBatchRequestEntries=bad)
        self.assertEqual(queue.bodies(), [])

    def test_each_protocol_gets_its_own_text(self):
        topic, endpoint = create_topic("structured"), Endpoint()
        raw = subscribed_queue(topic, "structured-raw", RawMessageDelivery="true")
        enveloped = subscribed_queue(topic, "structured")
        endpoint.join(topic)
        for texts, by_sqs, by_http in [
            ('{"default":"d","sqs":"s"}', "s", "d"),
            ('{"default":"d","http":"h","sqs":5}', "d", "h"),
        ]:
            sns.publish(TopicArn=topic, Message=texts, MessageStructure="json")
            envelopes = [*enveloped.envelopes(), endpoint.next().envelope]
            self.assertEqual([envelope["Message"] for envelope in envelopes], [by_sqs, by_http])
            self.assertEqual(raw.bodies(), [by_sqs])
            for envelope in envelopes:
                verify(envelope)

    def test_a_filter_on_attributes(self):
        topic, queue = create_topic("by-attributes"), Queue("by-attributes")
        policy = {"colour": [{"prefix": "ré"}], "price": [{"numeric": [">", 10, "<=", 20]}]}
        arn = subscribe(topic, "sqs", queue.arn, RawMessageDelivery="true", FilterPolicy=policy)
        attributes = subscription_attributes(arn)
        self.assertEqual(json.loads(attributes["FilterPolicy"]), policy)
        self.assertHas(attributes, FilterPolicyScope="MessageAttributes")
        cheap = ATTRIBUTES | {"price": {"DataType": "Number", "StringValue": "10"}}
        entries = [
            {"Id": name, "Message": name, "MessageAttributes": attributes}
            for name, attributes in [("cheap", cheap), ("dear", ATTRIBUTES), ("bare", {})]
        ]
        sns.publish_batch(TopicArn=topic, PublishBatchRequestEntries=entries)
        self.assertEqual(queue.bodies(), ["dear"])

        change(arn, "FilterPolicy", "")
        sns.publish_batch(TopicArn=topic, PublishBatchRequestEntries=entries)
        self.assertEqual(queue.bodies(), ["cheap", "dear", "bare"])
        self.assertHas(subscription_attributes(arn), FilterPolicy=None, FilterPolicyScope=None)
        with self.assertRaisesRegex(sns.exceptions.InvalidParameterException, "not support nested filter"):
            change(arn, "FilterPolicy", '{"a":{"b":[1]}}')

    def test_a_filter_on_the_body(self):
        topic = create_topic("by-body")
        policy = {"order": {"$or": [{"rush": [True]}, {"items": {"sku": [{"suffix": "-xl"}]}}]}}
        queue = subscribed_queue(topic, "by-body", FilterPolicy=policy, FilterPolicyScope="MessageBody")
        taken = ['{"order":{"rush":true}}', '{"order":{"items":[{"sku":"a-s"},{"sku":"b-xl"}]}}']
        for body in ["not JSON", taken[0], '{"order":{"rush":false}}', taken[1]]:
            sns.publish(TopicArn=topic, Message=body)
        self.assertEqual([envelope["Message"] for envelope in queue.envelopes()], taken)

    def test_what_a_queue_cannot_take_is_redriven(self):
        topic, gone, crowded = create_topic("redriven"), Queue("gone"), Queue("crowded")
        dead = [Queue("gone-letters"), Queue("crowded-letters")]
        policies = [{"deadLetterTargetArn": queue.arn} for queue in dead]
        arn = subscribe(topic, "sqs", gone.arn, RedrivePolicy=policies[0])
        subscribe(topic, "sqs", crowded.arn, RedrivePolicy=policies[1], RawMessageDelivery="true")
        sqs.delete_queue(QueueUrl=gone.url)
        many = {f"a{number}": ATTRIBUTES["colour"] for number in range(11)}
        sns.publish(TopicArn=topic, Message="undeliverable", MessageAttributes=many)
        [letter] = dead[0].envelopes(wait=20)
        verify(letter)
        self.assertEqual(
            (letter["Message"], letter["MessageAttributes"].keys()), ("undeliverable", many.keys())
        )
        self.assertEqual((dead[1].bodies(wait=20), crowded.bodies()), (["undeliverable"], []))
        self.assertEqual(json.loads(subscription_attributes(arn)["RedrivePolicy"]), policies[0])


class Fifo(Case):
    def test_order_and_deduplication_reach_the_queues(self):
        topic = create_topic("ordered.fifo", FifoTopic="true")
        self.assertHas(topic_attributes(topic), FifoTopic="true", ContentBasedDeduplication="false")
        enveloped = subscribed_queue(topic, "ordered.fifo")
        raw = subscribed_queue(topic, "ordered-raw.fifo", RawMessageDelivery="true")
        standard = subscribed_queue(topic, "unordered", RawMessageDelivery="true")
        entries = [
            {"Id": name, "Message": name, "MessageGroupId": "g", "MessageDeduplicationId": name}
            for name in "abc"
        ]
        sent = sns.publish_batch(TopicArn=topic, PublishBatchRequestEntries=entries)["Successful"]
        numbers = [int(one["SequenceNumber"]) for one in sent]
        self.assertEqual(numbers, sorted(set(numbers)))
        again = sns.publish(TopicArn=topic, Message="again", MessageGroupId="h", MessageDeduplicationId="b")
        self.assertHas(again, MessageId=sent[1]["MessageId"], SequenceNumber=sent[1]["SequenceNumber"])

        for envelope, one in zip(enveloped.envelopes(), sent, strict=True):
            self.assertHas(
                envelope,
                Message=one["Id"],
                MessageId=one["MessageId"],
                SequenceNumber=one["SequenceNumber"],
                Signature=None,
            )
        for message, name in zip(raw.take(), "abc", strict=True):
            self.assertHas(
                message | message["Attributes"], Body=name, MessageGroupId="g", MessageDeduplicationId=name
            )
        for message, name in zip(standard.take(), "abc", strict=True):
            self.assertHas(
                message | message["Attributes"], Body=name, MessageGroupId=None, MessageDeduplicationId=None
            )

    def test_deduplication_by_content(self):
        topic = create_topic("hashed.fifo", FifoTopic="true")
        queue = subscribed_queue(topic, "hashed.fifo")
        with self.assertRaisesRegex(sns.exceptions.InvalidParameterException, "ContentBasedDeduplication"):
            sns.publish(TopicArn=topic, Message="m", MessageGroupId="g")
        sns.set_topic_attributes(
            TopicArn=topic, AttributeName="ContentBasedDeduplication", AttributeValue="true"
        )
        with self.assertRaisesRegex(
            sns.exceptions.InvalidParameterException, "MessageGroupId parameter is required"
        ):
            sns.publish(TopicArn=topic, Message="m")
        for _ in range(2):
            sns.publish(TopicArn=topic, Message="m", MessageGroupId="g")
        [message] = queue.take()
        self.assertHas(message["Attributes"], MessageDeduplicationId=hashlib.sha256(b"m").hexdigest())
        with self.assertRaisesRegex(sns.exceptions.InvalidParameterException, "FIFO SQS Queues can not"):
            subscribe(create_topic("hashed"), "sqs", queue.arn)


class Http(Case):
    def test_links_confirm_unsubscribe_and_restore(self):
        for version in "12":
            topic, endpoint = create_topic(f"linked-{version}", SignatureVersion=version), Endpoint()

            def expect(kind, topic=topic, endpoint=endpoint, version=version):
                post = endpoint.next()
                self.assertHas(post.envelope, Type=kind, TopicArn=topic, SignatureVersion=version)
                verify(post.envelope)
                headers = {
                    "x-amz-sns-message-type": kind,
                    "x-amz-sns-message-id": post.envelope["MessageId"],
                    "x-amz-sns-topic-arn": topic,
                    "Content-Type": "text/plain; charset=UTF-8",
                    "User-Agent": "Amazon Simple Notification Service Agent",
                }
                self.assertHas(post.headers, **headers)
                return post

            reply = sns.subscribe(TopicArn=topic, Protocol="http", Endpoint=endpoint.url)
            self.assertHas(reply, SubscriptionArn="pending confirmation")
            self.assertHas(subscriptions_of(topic)[0], SubscriptionArn="PendingConfirmation")
            link = expect("SubscriptionConfirmation").envelope["SubscribeURL"]
            sns.publish(TopicArn=topic, Message="too early")
            confirmed = [get(link).decode() for _ in range(2)]
            arn = subscriptions_of(topic)[0]["SubscriptionArn"]
            self.assertTrue(all(f"<SubscriptionArn>{arn}<" in text for text in confirmed), confirmed)

            sent = sns.publish(TopicArn=topic, Message=AWKWARD, Subject="s")
            post = expect("Notification")
            self.assertHas(post.envelope, Message=AWKWARD, MessageId=sent["MessageId"])
            self.assertEqual(post.headers["x-amz-sns-subscription-arn"], arn)

            get(post.envelope["UnsubscribeURL"])
            link = expect("UnsubscribeConfirmation").envelope["SubscribeURL"]
            self.assertHas(topic_attributes(topic), SubscriptionsConfirmed="0")
            sns.publish(TopicArn=topic, Message="unheard")
            get(link)
            sns.publish(TopicArn=topic, Message="back")
            self.assertHas(expect("Notification").envelope, Message="back")

    def test_a_signed_confirmation_can_close_the_link(self):
        topic, endpoint = create_topic("authenticated"), Endpoint()
        arn = subscribe(topic, "http", endpoint.url, RawMessageDelivery="true")
        token = endpoint.next().envelope["Token"]
        self.assertHas(
            subscription_attributes(arn), PendingConfirmation="true", ConfirmationWasAuthenticated="false"
        )
        self.assertEqual(
            refusal(sns.confirm_subscription, TopicArn=topic, Token="wrong")[0], "InvalidParameter"
        )
        reply = sns.confirm_subscription(TopicArn=topic, Token=token, AuthenticateOnUnsubscribe="true")
        self.assertHas(reply, SubscriptionArn=arn)
        self.assertHas(
            subscription_attributes(arn), PendingConfirmation="false", ConfirmationWasAuthenticated="true"
        )
        with self.assertRaisesRegex(urllib.error.HTTPError, "403"):
            get(f"{ENDPOINT}/?Action=Unsubscribe&SubscriptionArn={arn}")

        sns.publish(TopicArn=topic, Message=AWKWARD, MessageAttributes=ATTRIBUTES)
        post = endpoint.next()
        self.assertEqual((post.body, post.headers["x-amz-sns-rawdelivery"]), (AWKWARD, "true"))
        sns.unsubscribe(SubscriptionArn=arn)
        self.assertEqual(subscriptions_of(topic), [])

    def test_a_delivery_policy_sets_the_retries_before_the_redrive(self):
        retries = {"minDelayTarget": 1, "maxDelayTarget": 1, "numRetries": 2, "numNoDelayRetries": 1}
        of_topic = {"http": {"defaultHealthyRetryPolicy": retries}}
        topic, endpoint = create_topic("retried", DeliveryPolicy=json.dumps(of_topic)), Endpoint()
        dead = Queue("retried-letters")
        arn = endpoint.join(topic, RedrivePolicy={"deadLetterTargetArn": dead.arn})
        effective = json.loads(subscription_attributes(arn)["EffectiveDeliveryPolicy"])
        self.assertHas(effective["healthyRetryPolicy"], **retries, backoffFunction="linear")

        def attempts(message, statuses):
            endpoint.statuses.extend(statuses)
            sns.publish(TopicArn=topic, Message=message)
            posts = [endpoint.next() for _ in statuses]
            self.assertEqual([post.envelope["Message"] for post in posts], [message] * len(statuses))
            return posts[-1]

        attempts("delivered", [500, 429, 200])
        for message, statuses in [("spent", [500, 503, 500]), ("final", [400])]:
            self.assertEqual([attempts(message, statuses).body], dead.bodies(wait=20))

        own = {
            "healthyRetryPolicy": retries | {"numRetries": 1},
            "requestPolicy": {"headerContentType": "application/json"},
        }
        change(arn, "DeliveryPolicy", json.dumps(own))
        last = attempts("overridden", [500, 500])
        self.assertEqual([last.body], dead.bodies(wait=20))
        self.assertRegex(last.headers["Content-Type"], "^application/json")


class OtherProtocols(Case):
    def test_email_stays_pending(self):
        topic = create_topic("mailed")
        for protocol in ("email", "email-json"):
            attributes = subscription_attributes(subscribe(topic, protocol, "ops@example.com"))
            self.assertHas(
                attributes, Protocol=protocol, Endpoint="ops@example.com", PendingConfirmation="true"
            )
        self.assertEqual(
            [one["SubscriptionArn"] for one in subscriptions_of(topic)], ["PendingConfirmation"] * 2
        )
        self.assertHas(topic_attributes(topic), SubscriptionsConfirmed="0", SubscriptionsPending="2")

    def test_sms_waits_in_a_backlog_unless_tokens_are_checked(self):
        topic, number = create_topic("texted"), "+12025550123"
        if CHECKS_TOKENS:
            with self.assertRaisesRegex(sns.exceptions.InvalidParameterException, "(?i)sms"):
                subscribe(topic, "sms", number)
            return
        attributes = subscription_attributes(subscribe(topic, "sms", number))
        self.assertHas(attributes, Protocol="sms", Endpoint=number, PendingConfirmation="false")
        sns.publish(TopicArn=topic, Message='{"default":"long","sms":"short"}', MessageStructure="json")
        [subscription] = native("/queues/texted.topic/subscriptions")["subscriptions"]
        texts = native(f"/queues/{subscription['backlogQueue']}/receive", {})["messages"]
        self.assertEqual([text["body"] for text in texts], ["short"])

    def test_the_rest_are_refused_by_name(self):
        function = f"arn:aws:lambda:eu-west-1:{ACCOUNT}:function:f"
        for protocol in ("lambda", "pigeon"):
            with self.assertRaisesRegex(sns.exceptions.InvalidParameterException, protocol):
                subscribe(create_topic("refused"), protocol, function)


if __name__ == "__main__":
    unittest.main()
