// Filters, and SNS's topics and subscriptions.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  audit,
  click,
  dialog,
  field,
  fill,
  follow,
  goTo,
  MARKUP,
  open,
  PHONE,
  row,
  see,
  seeError,
  seeFact,
  seeToast,
  submit,
  tab,
} from "./browser.js";
import { eventually, startNeighbour, startServer } from "./processes.js";

const FILTERS = "Copy only the messages that pass a filter";

test("a filter is made, counted, changed and removed", async (t) => {
  const server = await startServer(t);
  await Promise.all([server.create("orders"), server.create("next")]);
  const page = await open(t, `${server.url}/ui/queues/orders?tab=subscriptions`);
  await click(page, "New subscription");
  assert.equal(await field(page, FILTERS).count(), 0);
  await fill(page, {
    Name: "some",
    "Push to": "toQueue",
    Queue: "next",
    "Take a copy of each later message": true,
    [FILTERS]: true,
  });
  for (const [Filter, error] of [
    [" ", /Give a filter/],
    ['{"kind"', /parse JSON/],
    ['{"kind": "a"}', /must be an object or an array/],
    ['{"order": {"id": [1]}}', /needs the body/],
  ]) {
    await fill(page, { Filter });
    await click(page, "Subscribe");
    await seeError(page, "Filter", error);
  }
  await audit(page);
  await submit(page, "Subscribe", { Filter: JSON.stringify({ kind: ["a", MARKUP] }) });
  await server.send("orders", { body: "taken", attributes: { kind: "a" } }, "one", "two");
  await see(
    row(page, "some"),
    `Filter on the attributes: ${JSON.stringify({ kind: ["a", MARKUP] })} · 2 passed over`,
  );

  // A browser's numbers cannot tell these two apart.
  const [wanted, other] = ['{"id":9007199254740993}', '{"id":9007199254740992}'];
  await click(row(page, "some"), "Edit");
  await submit(page, "Save", { Filter: '{"id": [9007199254740993]}', "It looks at": "body" });
  await see(row(page, "some"), "Filter on the body");
  await click(row(page, "some"), "Edit");
  const shown = await field(page, "Filter").inputValue();
  assert.equal(shown, '{\n  "id": [\n    9007199254740993\n  ]\n}');
  await submit(page, "Save", { Filter: shown.replace("[", "[1,") });
  await server.send("orders", other, wanted);
  await see(row(page, "some"), "3 passed over");

  await click(row(page, "some"), "Edit");
  await submit(page, "Save", { [FILTERS]: false });
  await server.send("orders", "any");
  await eventually(() => server.bodies("next"), ["taken", wanted, "any"]);
  await eventually(() => page.getByText("Filter on the").count(), 0);
});

test("a FIFO topic is made, set up and sent to", async (t) => {
  const server = await startServer(t);
  await server.create("steps.fifo");
  const page = await open(t, `${server.url}/ui/queues`);
  await click(page, "New queue");
  await submit(page, "Create", { Name: "steps", Type: "fifoTopic" });
  await page.getByRole("heading", { name: /^steps\.fifo\.topic\s*FIFO\s*topic$/ }).waitFor();
  await tab(page, "Settings");
  await seeFact(page, "SNS topic", /^steps\.fifo$/);
  await fill(page, { "Deduplicate within": "group" });
  await click(page, "Save settings");
  await seeToast(page, /Saved/);

  await server.api("POST", "queues/steps.fifo.topic/subscriptions", { name: "s", toQueue: "steps.fifo" });
  for (const Group of ["a", "b", "a"]) {
    await click(page, "Send a message");
    await submit(page, "Send", { Body: Group, Group, "Deduplication ID": "1" });
  }
  await seeToast(page, /repeats an earlier message/);
  assert.deepEqual(await server.bodies("steps.fifo"), ["a", "b"]);
});

test("a queue, an address and a number are subscribed as in SNS", async (t) => {
  const [server, hook] = [await startServer(t), await startNeighbour(t)];
  await server.create("jobs");
  const page = await open(t, `${server.url}/ui/queues`);
  await click(page, "New queue");
  await submit(page, "Create", { Name: "jobs", Type: "topic" });
  await tab(page, "Subscriptions");
  for (const values of [
    { Name: "work", "Push to": "toQueue", Queue: "jobs", Deliver: "envelope" },
    { Name: "hook", URL: hook.url, Deliver: "envelope" },
    { Name: "mail", "Push to": "email", Address: "ops@shop.example" },
    { Name: "text", "Push to": "sms", Number: "+15555550100" },
  ]) {
    await click(page, "New subscription");
    await submit(page, "Subscribe", values);
  }
  await see(row(page, "work"), "Copies to jobs, in SNS's envelope");
  await see(row(page, "mail"), /^pending$/);
  await see(row(page, "mail"), "No mail is sent");
  assert.equal(await page.getByRole("button", { name: "Rotate secret" }).count(), 0);
  await audit(page);

  await server.send("jobs.topic", "first");
  await eventually(() => hook.requests.some(({ body }) => JSON.parse(body).Message === "first"));
  await click(row(page, "work"), "Edit");
  await submit(page, "Save", { Deliver: "raw" });
  await see(row(page, "work"), "raw, as SNS does");
  await server.send("jobs.topic", "second");
  const [enveloped, raw] = await server.bodies("jobs");
  assert.deepEqual([JSON.parse(enveloped).Message, raw], ["first", "second"]);
  await follow(row(page, "text"), "2");
  await see(page, "second");
});

test("a webhook that SNS subscribed is pending until it confirms", async (t) => {
  const [server, hook] = [await startServer(t), await startNeighbour(t)];
  await server.create("jobs.topic");
  const TopicArn = "arn:aws:sns:us-east-1:000000000000:jobs";
  const form = { Action: "Subscribe", Version: "2010-03-31", TopicArn, Protocol: "http", Endpoint: hook.url };
  assert.ok((await fetch(server.url, { method: "POST", body: new URLSearchParams(form) })).ok);
  const page = await open(t, `${server.url}/ui/subscriptions`);
  await see(page, "It gets no copies until its endpoint confirms it.");
  await eventually(() => hook.requests.length, 1);
  assert.ok((await fetch(JSON.parse(hook.requests[0].body).SubscribeURL)).ok);
  await see(page, /^running$/);
});

test("a topic with a long name and many subscriptions fits a phone, a page at a time", async (t) => {
  const [server, topic] = [await startServer(t), `${"t".repeat(256)}.topic`];
  await Promise.all([server.create(topic), server.create("jobs")]);
  const filter = { kind: ["k".repeat(1000)] };
  for (let number = 100; number <= 200; number++)
    await server.api("POST", `queues/${topic}/subscriptions`, {
      name: `s${number}`,
      toQueue: "jobs",
      filter: number === 200 ? filter : undefined,
    });
  const page = await open(t, `${server.url}/ui/queues`, PHONE);
  await see(page, topic);
  await audit(page);
  await goTo(page, "Subscriptions");
  await follow(page.getByText("has 51 more"), topic);
  await see(page, "1–100 of 101");
  await click(page, "Next");
  await see(row(page, "s200"), "0 passed over");
  await audit(page);
  await click(page, "New subscription");
  await dialog(page).waitFor();
  await audit(page);
});
