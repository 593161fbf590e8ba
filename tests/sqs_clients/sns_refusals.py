"""What a server that checks tokens refuses a project's admin, when it allows pushes to no private address."""

import boto3

from sns_support import ENDPOINT, Endpoint, create_topic, refusal, sns

topic, endpoint = create_topic("orders"), Endpoint()

code, message = refusal(sns.subscribe, TopicArn=topic, Protocol="http", Endpoint=endpoint.url)
assert code in ("InvalidParameter", "AuthorizationError") and "allow-push-to" in message, (code, message)
assert sns.list_subscriptions()["Subscriptions"] == [] and endpoint.posts.empty()

impostor = boto3.client("sns", endpoint_url=ENDPOINT, aws_access_key_id="root", aws_secret_access_key="wrong")
code, message = refusal(impostor.publish, TopicArn=topic, Message="m")
assert code == "SignatureDoesNotMatch", (code, message)

foreign = topic.replace(topic.split(":")[4], "000000000000")
code, message = refusal(sns.publish, TopicArn=foreign, Message="m")
assert code == "AuthorizationError" and "000000000000" in message, (code, message)
