//! The Query protocol, of SQS and SNS. Each line of an input is the form of one request to a new server.
#![no_main]

use ackq_fuzz::aws::Endpoint;
use ackq_fuzz::plant;
use http::Request;

const SET_UP: [&str; 3] =
    ["Action=CreateQueue&QueueName=q", "Action=CreateQueue&QueueName=dead", "Action=CreateTopic&Name=t"];

const SEEDS: [&str; 16] = [
    r#"Action=SetQueueAttributes&QueueUrl=q&Attribute.1.Name=Policy&Attribute.1.Value={"Statement":[{"Effect":"Deny","Principal":"*","NotAction":["sqs:Get*"],"Resource":"arn:aws:sqs:*:*:q?","Condition":{"Bool":{"aws:SecureTransport":"false"}}}]}
Action=SendMessage&QueueUrl=q&MessageBody=m"#,
    "Action=CreateQueue&QueueName=f.fifo&Attribute.1.Name=FifoQueue&Attribute.1.Value=true&Tag.1.Key=a&Tag.1.Value=b
Action=SendMessage&QueueUrl=http://h/000000000000/f.fifo&MessageBody=m&MessageGroupId=g&MessageDeduplicationId=d
Action=ReceiveMessage&QueueUrl=f.fifo&ReceiveRequestAttemptId=a&VisibilityTimeout=5&WaitTimeSeconds=1",
    "Action=SendMessage&QueueUrl=q&MessageBody=%3Ca%26%C3%A9+%0D&MessageAttribute.1.Name=n\
&MessageAttribute.1.Value.DataType=Number.x&MessageAttribute.1.Value.StringValue=1.5e3&MessageAttribute.2.Name=b\
&MessageAttribute.2.Value.DataType=Binary&MessageAttribute.2.Value.BinaryValue=AAE%3D
Action=ReceiveMessage&QueueUrl=q&MaxNumberOfMessages=10&AttributeName.1=All&MessageAttributeName.1=n.*&MessageAttributeName.2=All",
    "Action=SendMessageBatch&QueueUrl=q&SendMessageBatchRequestEntry.1.Id=a&SendMessageBatchRequestEntry.1.MessageBody=m\
&SendMessageBatchRequestEntry.2.Id=b&SendMessageBatchRequestEntry.2.MessageBody=m&SendMessageBatchRequestEntry.2.DelaySeconds=9",
    "Action=DeleteMessageBatch&QueueUrl=q&DeleteMessageBatchRequestEntry.1.Id=a&DeleteMessageBatchRequestEntry.1.ReceiptHandle=h
Action=ChangeMessageVisibility&QueueUrl=q&ReceiptHandle=h&VisibilityTimeout=0",
    r#"Action=SetQueueAttributes&QueueUrl=q&Attribute.1.Name=RedrivePolicy&Attribute.1.Value={"deadLetterTargetArn":"arn:aws:sqs:us-east-1:000000000000:dead","maxReceiveCount":"1"}
Action=GetQueueAttributes&QueueUrl=q&AttributeName.1=All
Action=ListDeadLetterSourceQueues&QueueUrl=dead
Action=StartMessageMoveTask&SourceArn=arn:aws:sqs:us-east-1:000000000000:dead&MaxNumberOfMessagesPerSecond=5
Action=ListMessageMoveTasks&SourceArn=arn:aws:sqs:us-east-1:000000000000:dead&MaxResults=2
Action=CancelMessageMoveTask&TaskHandle=t"#,
    "Action=AddPermission&QueueUrl=q&Label=l&AWSAccountId.1=123456789012&ActionName.1=SendMessage
Action=RemovePermission&QueueUrl=q&Label=l",
    "Action=TagQueue&QueueUrl=q&Tag.1.Key=a&Tag.1.Value=%3C
Action=ListQueueTags&QueueUrl=q
Action=UntagQueue&QueueUrl=q&TagKey.1=a",
    "Action=ListQueues&QueueNamePrefix=q&MaxResults=1&NextToken=cQ
Action=GetQueueUrl&QueueName=q&QueueOwnerAWSAccountId=000000000000",
    "Action=PurgeQueue&QueueUrl=q&Version=2012-11-05
Action=DeleteQueue&QueueUrl=q",
    "Action=Subscribe&TopicArn=arn:aws:sns:us-east-1:000000000000:t&Protocol=sqs&Endpoint=arn:aws:sqs:us-east-1:000000000000:q\
&Attributes.entry.1.key=RawMessageDelivery&Attributes.entry.1.value=true
Action=Publish&TopicArn=arn:aws:sns:us-east-1:000000000000:t&Message=%3Ca%26%C3%A9+%0D&Subject=s&MessageGroupId=g\
&MessageAttributes.entry.1.Name=n&MessageAttributes.entry.1.Value.DataType=Number&MessageAttributes.entry.1.Value.StringValue=1.5e3\
&MessageAttributes.entry.2.Name=b&MessageAttributes.entry.2.Value.DataType=Binary&MessageAttributes.entry.2.Value.BinaryValue=AAE%3D
Action=ReceiveMessage&QueueUrl=q&MessageAttributeName.1=All",
    r#"Action=Subscribe&TopicArn=arn:aws:sns:us-east-1:000000000000:t&Protocol=sqs&Endpoint=arn:aws:sqs:us-east-1:000000000000:q&Attributes.entry.1.key=FilterPolicyScope&Attributes.entry.1.value=MessageBody&Attributes.entry.2.key=FilterPolicy&Attributes.entry.2.value={"a":{"b":[1]}}&Attributes.entry.3.key=RedrivePolicy&Attributes.entry.3.value={"deadLetterTargetArn":"arn:aws:sqs:us-east-1:000000000000:dead"}
Action=Publish&TopicArn=arn:aws:sns:us-east-1:000000000000:t&MessageStructure=json&Message={"default":"d","sqs":"s"}
Action=ListSubscriptionsByTopic&TopicArn=arn:aws:sns:us-east-1:000000000000:t
Action=DeleteTopic&TopicArn=arn:aws:sns:us-east-1:000000000000:t"#,
    "Action=CreateTopic&Name=t.fifo&Attributes.entry.1.key=FifoTopic&Attributes.entry.1.value=true\
&Attributes.entry.2.key=ContentBasedDeduplication&Attributes.entry.2.value=true
Action=Subscribe&TopicArn=arn:aws:sns:us-east-1:000000000000:t.fifo&Protocol=sqs&Endpoint=arn:aws:sqs:us-east-1:000000000000:q
Action=PublishBatch&TopicArn=arn:aws:sns:us-east-1:000000000000:t.fifo&PublishBatchRequestEntries.member.1.Id=a\
&PublishBatchRequestEntries.member.1.Message=m&PublishBatchRequestEntries.member.1.MessageGroupId=g
Action=ReceiveMessage&QueueUrl=q",
    r#"Action=SetTopicAttributes&TopicArn=arn:aws:sns:us-east-1:000000000000:t&AttributeName=DeliveryPolicy&AttributeValue={"http":{"defaultHealthyRetryPolicy":{"minDelayTarget":1,"maxDelayTarget":9,"numRetries":4,"backoffFunction":"geometric"}}}
Action=Subscribe&TopicArn=arn:aws:sns:us-east-1:000000000000:t&Protocol=sms&Endpoint=%2B12025550123
Action=Subscribe&TopicArn=arn:aws:sns:us-east-1:000000000000:t&Protocol=email&Endpoint=a@example.com&ReturnSubscriptionArn=true
Action=ConfirmSubscription&TopicArn=arn:aws:sns:us-east-1:000000000000:t&Token=00ff
Action=GetTopicAttributes&TopicArn=arn:aws:sns:us-east-1:000000000000:t"#,
    "Action=TagResource&ResourceArn=arn:aws:sns:us-east-1:000000000000:t&Tags.member.1.Key=a&Tags.member.1.Value=b
Action=ListTagsForResource&ResourceArn=arn:aws:sns:us-east-1:000000000000:t
Action=UntagResource&ResourceArn=arn:aws:sns:us-east-1:000000000000:t&TagKeys.member.1=a
Action=AddPermission&TopicArn=arn:aws:sns:us-east-1:000000000000:t&Label=l&AWSAccountId.member.1=123456789012\
&ActionName.member.1=Publish
Action=RemovePermission&TopicArn=arn:aws:sns:us-east-1:000000000000:t&Label=l",
    "Action=ListTopics&Version=2010-03-31&NextToken=dA
Action=ListSubscriptions
Action=Unsubscribe&SubscriptionArn=arn:aws:sns:us-east-1:000000000000:t:00000000-0000-4000-8000-000000000000",
];

libfuzzer_sys::fuzz_target!(init: plant("query", SEEDS), |input: &[u8]| {
    let endpoint = Endpoint::new(None);
    let post = |form: &[u8]| endpoint.status_of(Request::post("/").body(form.to_vec()).unwrap());
    for form in SET_UP {
        assert!(post(form.as_bytes()).unwrap().is_success());
    }
    input.split(|byte| *byte == b'\n').take(8).for_each(|form| _ = post(form));
});
