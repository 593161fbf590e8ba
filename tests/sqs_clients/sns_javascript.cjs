// @ts-check
// The v3 SDK, and AWS's own validator of signatures, over HTTPS.
const assert = require("node:assert/strict");
const crypto = require("node:crypto");
const { on, once } = require("node:events");
const { readFileSync } = require("node:fs");
const https = require("node:https");
const { json } = require("node:stream/consumers");
const { test } = require("node:test");
const { promisify } = require("node:util");
const { SNS, NotFoundException } = require("@aws-sdk/client-sns");
const { SQS } = require("@aws-sdk/client-sqs");
const MessageValidator = require("sns-validator");

/** @typedef {Record<string, string>} Envelope */

const { AWS_ENDPOINT_URL: endpoint = "", TLS_CERT = "", TLS_KEY = "" } = process.env;
const [sns, sqs] = [new SNS({ endpoint }), new SQS({ endpoint })];
const validator = new MessageValidator(new RegExp(`^127\\.0\\.0\\.1:${new URL(endpoint).port}$`));
const validate = promisify(validator.validate.bind(validator));
const Message = 'é😀 "\\\r\n<&>';
const patience = { timeout: 60_000 };

/**
 * Follows a link in an envelope, which must lead to the server.
 * @param {string} url
 */
async function get(url) {
  assert.ok(url.startsWith(`${endpoint}/`), url);
  const reply = await fetch(url);
  assert.equal(reply.status, 200);
  return reply.text();
}

/**
 * Subscribes a new queue, and gives a function that receives from it.
 * @param {string | undefined} TopicArn
 * @param {string} QueueName
 * @param {Record<string, string>} [Attributes] The subscription's.
 */
async function subscribedQueue(TopicArn, QueueName, Attributes) {
  const fifo = QueueName.endsWith(".fifo") ? { FifoQueue: "true" } : {};
  const { QueueUrl } = await sqs.createQueue({ QueueName, Attributes: fifo });
  const queue = await sqs.getQueueAttributes({ QueueUrl, AttributeNames: ["QueueArn"] });
  await sns.subscribe({ TopicArn, Protocol: "sqs", Endpoint: queue.Attributes?.QueueArn, Attributes });
  const request = { QueueUrl, MaxNumberOfMessages: 10, MessageAttributeNames: ["All"] };
  return async () => (await sqs.receiveMessage(request)).Messages ?? [];
}

/**
 * Listens on loopback until the test ends.
 * @param {import("node:test").TestContext} context
 */
async function listen(context) {
  const server = https.createServer({ cert: readFileSync(TLS_CERT), key: readFileSync(TLS_KEY) });
  const requests = on(server, "request");
  await once(server.listen(0, "127.0.0.1"), "listening");
  context.after(() => server.close().closeAllConnections());
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  const next = async () => {
    const [request, response] = (await requests.next()).value ?? [];
    const envelope = /** @type {Envelope} */ (await json(request));
    await once(response.end(), "finish");
    return envelope;
  };
  return { url: `https://127.0.0.1:${port}/in`, next };
}

for (const SignatureVersion of ["1", "2"]) {
  const Attributes = { SignatureVersion };

  test(`version ${SignatureVersion} is valid in a queue`, patience, async () => {
    const { TopicArn } = await sns.createTopic({ Name: `queued-${SignatureVersion}`, Attributes });
    const receive = await subscribedQueue(TopicArn, `queued-${SignatureVersion}`);
    const sent = [await sns.publish({ TopicArn, Message, Subject: "é" }), await sns.publish({ TopicArn, Message })];
    const envelopes = (await receive()).map((message) => JSON.parse(message.Body ?? ""));
    assert.deepEqual(
      envelopes.map((envelope) => [envelope.MessageId, envelope.Message, envelope.SignatureVersion]),
      sent.map(({ MessageId }) => [MessageId, Message, SignatureVersion]),
    );
    for (const envelope of envelopes) {
      await validate(envelope);
      await assert.rejects(validate({ ...envelope, Message: "forged" }), /signature is invalid/);
    }
  });

  test(`version ${SignatureVersion} is valid at an HTTPS endpoint`, patience, async (context) => {
    const { TopicArn } = await sns.createTopic({ Name: `pushed-${SignatureVersion}`, Attributes });
    const { url, next } = await listen(context);
    await sns.subscribe({ TopicArn, Protocol: "https", Endpoint: url });
    const confirmation = await next();
    await validate(confirmation);
    await sns.confirmSubscription({ TopicArn, Token: confirmation.Token });
    await sns.publish({ TopicArn, Message, Subject: "é" });
    const notification = await next();
    await validate(notification);
    assert.equal(notification.Message, Message);
    await get(notification.UnsubscribeURL);
    const farewell = await next();
    assert.deepEqual(
      [confirmation, notification, farewell].map((envelope) => [envelope.Type, envelope.SignatureVersion]),
      ["SubscriptionConfirmation", "Notification", "UnsubscribeConfirmation"].map((type) => [type, SignatureVersion]),
    );

    // For this type the validator leaves out the token, which AWS's documentation says is signed.
    await assert.rejects(validate(farewell), /signature is invalid/);
    const fields = ["Message", "MessageId", "SubscribeURL", "Timestamp", "Token", "TopicArn", "Type"];
    const verifier = crypto.createVerify(SignatureVersion === "1" ? "RSA-SHA1" : "RSA-SHA256");
    verifier.update(fields.map((name) => `${name}\n${farewell[name]}\n`).join(""));
    assert.ok(verifier.verify(await get(farewell.SigningCertURL), farewell.Signature, "base64"));
  });
}

test("a FIFO batch passes a filter, and then the SDK's checksums", patience, async () => {
  const { TopicArn } = await sns.createTopic({
    Name: "batch.fifo",
    Attributes: { FifoTopic: "true", ContentBasedDeduplication: "true" },
  });
  const FilterPolicy = JSON.stringify({ size: [{ numeric: [">", 0] }] });
  const receive = await subscribedQueue(TopicArn, "batch.fifo", { RawMessageDelivery: "true", FilterPolicy });
  const PublishBatchRequestEntries = [0, 1, 2].map((size) => ({
    Id: `m${size}`,
    Message: Message + size,
    MessageGroupId: "g",
    MessageAttributes: {
      size: { DataType: "Number", StringValue: String(size) },
      bytes: { DataType: "Binary", BinaryValue: Uint8Array.of(0, 255) },
    },
  }));
  const { Successful, Failed } = await sns.publishBatch({ TopicArn, PublishBatchRequestEntries });
  assert.deepEqual([Successful?.map((entry) => entry.Id), Failed], [["m0", "m1", "m2"], []]);
  const messages = await receive();
  assert.deepEqual(
    messages.map((message) => [message.Body, [...(message.MessageAttributes?.bytes.BinaryValue ?? [])]]),
    [1, 2].map((size) => [Message + size, [0, 255]]),
  );
});

test("errors have their types", patience, async () => {
  const TopicArn = "arn:aws:sns:eu-west-1:000000000000:nothing";
  await assert.rejects(sns.publish({ TopicArn, Message }), NotFoundException);
});
