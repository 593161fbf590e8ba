"""An HTTP endpoint that prints its URL, and then confirms every subscription until it is killed."""

from sns_support import Endpoint, get, verify

endpoint = Endpoint()
print(endpoint.url, flush=True)
while True:
    envelope = endpoint.posts.get().envelope
    verify(envelope)
    if envelope["Type"] == "SubscriptionConfirmation":
        get(envelope["SubscribeURL"])
