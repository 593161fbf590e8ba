import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import {
  audit,
  click,
  dialog,
  field,
  fill,
  follow,
  goTo,
  holdAnswer,
  MARKUP,
  open,
  PHONE,
  row,
  see,
  seeError,
  seeTile,
  seeToast,
  submit,
  tab,
} from "./browser.js";
import { eventually, newHome, startServer } from "./processes.js";

const names = (page) => page.locator("tbody td.main > a").allInnerTexts();

test("a newcomer makes a queue and sends to it, by keyboard alone", async (t) => {
  const server = await startServer(t);
  const page = await open(t, server.url);
  const tabTo = (name) =>
    eventually(async () => {
      await page.keyboard.press("Tab");
      return page.evaluate(() => document.activeElement.textContent);
    }, name);
  await see(page, "No queues yet");
  await see(page, `ackq create jobs --url ${server.url}`);

  await tabTo("New queue");
  await page.keyboard.press("Enter");
  await page.keyboard.type("no spaces\n");
  await seeError(page, "Name", /letters/);
  await page.keyboard.press("Control+a");
  await page.keyboard.type("jobs\n");
  await see(page, "No messages");
  assert.equal(page.url(), `${server.url}/ui/queues/jobs`);

  await tabTo("Send a message");
  await page.keyboard.press("Enter");
  await page.keyboard.type("hello");
  await tabTo("Send");
  await page.keyboard.press("Enter");
  await seeTile(page, "Ready", "1");
  assert.deepEqual(await server.bodies("jobs"), ["hello"]);

  await tabTo("Messages");
  await page.keyboard.press("ArrowLeft");
  await see(page, "Visibility timeout");
  await page.goBack();
  await row(page, "jobs").waitFor();
  await page.keyboard.press("/");
  await page.keyboard.type("nothing");
  await see(page, "No queue matches");
});

test("the list follows the server, keeps the focus, and outlives a restart", async (t) => {
  const store = newHome();
  const server = await startServer(t, { store });
  await server.create("jobs");
  const page = await open(t, `${server.url}/ui`);
  await page.getByRole("link", { name: "jobs" }).focus();
  await server.create("alerts");
  await server.send("jobs", "a", "b", { body: "c", delaySeconds: 600 });
  await seeTile(page, "Ready", "2");
  assert.match(await row(page, "jobs").innerText(), /jobs\s+2\s+0\s+1\s+\d+s/);
  await row(page, "jobs").getByRole("img", { name: /to 3$/ }).waitFor();
  assert.equal(await page.evaluate(() => document.activeElement.textContent), "jobs");

  await server.kill();
  await see(page, "does not answer");
  assert.deepEqual(await names(page), ["alerts", "jobs"]);
  const restarted = await startServer(t, { store, port: new URL(server.url).port });
  await restarted.send("jobs", "d");
  await seeTile(page, "Ready", "3");
  assert.equal(await page.getByText("does not answer").count(), 0);
});

test("10,000 queues are searched, sorted and paged by the server", async (t) => {
  const name = (index) => `q-${String(index).padStart(4, "0")}`;
  const file = join(newHome(), "queues.json");
  writeFileSync(file, JSON.stringify(Array.from({ length: 10_000 }, (_, index) => ({ name: name(index) }))));
  const server = await startServer(t, { flags: ["--queues", `@${file}`] });
  await server.send("q-7777", "a", "b");
  await server.api("PATCH", "queues/q-0042", { tags: { team: "Billing" } });

  const page = await open(t, `${server.url}/ui`);
  const reply = await page.waitForResponse(/api\/queues/);
  assert.ok((await reply.body()).length < 50_000);
  await seeTile(page, "Queues", "10,000");
  await click(page, "Next");
  await see(page, "51–100 of 10,000");
  assert.deepEqual(
    await names(page),
    Array.from({ length: 50 }, (_, index) => name(50 + index)),
  );
  await click(page, "Ready");
  await eventually(async () => (await names(page)).slice(0, 2), ["q-7777", "q-0000"]);
  await fill(page, { "Search names and tags": "billing" });
  await eventually(() => names(page), ["q-0042"]);
  await fill(page, { "Search names and tags": "9999" });
  await eventually(() => names(page), ["q-9999"]);
  await page.reload();
  await eventually(() => names(page), ["q-9999"]);
});

test("the charts show what happened before the page was opened", async (t) => {
  const server = await startServer(t);
  await server.create("jobs");
  await server.send("jobs", "a", "b", "c");
  const history = async () => (await server.api("GET", "/ui/api/queue?project=default&name=jobs")).history;
  await eventually(async () => (await history()).slice(0, -1).some(({ ready }) => ready === 3));
  const { messages } = await server.api("POST", "queues/jobs/receive", { max: 2 });
  await server.api("POST", "receipts/ack", { receiptHandles: [messages[0].receiptHandle] });
  assert.ok((await history()).some((point) => point.acknowledgedPerSecond > 0));

  const page = await open(t, `${server.url}/ui/queues/jobs`);
  const legend = () => page.getByRole("region", { name: "Depth" }).getByRole("listitem").allTextContents();
  await eventually(legend, ["Ready1", "In flight1", "Delayed0"]);
  const plot = page.getByRole("region", { name: "Depth" }).locator(".plot");
  let x = 0;
  await eventually(async () => {
    x = (x + 20) % 400;
    await plot.hover({ position: { x, y: 20 } });
    return legend();
  }, ["Ready3", "In flight0", "Delayed0"]);
  await see(page.getByRole("region", { name: "Rate" }), "Acknowledged");
});

test("settings and tags are changed, with errors beside their fields", async (t) => {
  const server = await startServer(t);
  await server.create("jobs.fifo", { tags: { old: "1" } });
  const page = await open(t, `${server.url}/ui/queues/jobs.fifo?tab=settings`);
  for (const [label, wrong, error, right] of [
    ["Visibility timeout", "soon", /such as 90s/, "2m"],
    ["Visibility timeout", "13h", /from 0s to 12h/, "2m"],
    ["Dead-letter queue", "missing.fifo", /no queue "missing.fifo"/, ""],
    ["Longest retry delay", "1s", /shorter than the first/, "1h"],
  ]) {
    await fill(page, { [label]: wrong });
    await click(page, "Save settings");
    await seeError(page, label, error);
    await fill(page, { [label]: right });
  }
  await server.api("PATCH", "queues/jobs.fifo", { waitSeconds: 7 });
  await fill(page, { "Max receives": "3", "Deduplicate by content": true, Retention: "1d" });
  await click(page, "Save settings");
  await submit(page, "Shorten");
  await eventually(() => field(page, "Dead-letter queue").inputValue(), "jobs-dead.fifo");
  const saved = await server.queue("jobs.fifo");
  assert.deepEqual(
    [
      saved.visibilityTimeoutSeconds,
      saved.retryDelay.maxSeconds,
      saved.contentDedup,
      saved.retentionSeconds,
      saved.waitSeconds,
    ],
    [120, 3600, true, 86_400, 7],
  );

  await fill(page, { "Max receives": "" });
  await click(page, "Save settings");
  await eventually(async () => (await server.queue("jobs.fifo")).deadLetterQueue, null);

  await click(page, "Remove from keys and values");
  await click(page, "Add to keys and values");
  await fill(page, { "Keys and values: name": "note", "Keys and values: value": MARKUP });
  await click(page, "Save tags");
  await eventually(async () => (await server.queue("jobs.fifo")).tags, { note: MARKUP });
  await goTo(page, "Queues");
  await see(page, `note=${MARKUP}`);
});

test("a slow save leaves the focus where it has gone meanwhile", async (t) => {
  const server = await startServer(t);
  await server.create("jobs", { tags: { team: "a" } });
  const page = await open(t, `${server.url}/ui/queues/jobs?tab=settings`);
  const held = holdAnswer(page, "PATCH", /v1/);
  await fill(page, { Delay: "5s" });
  await click(page, "Save settings");
  const release = await held;
  await field(page, "Keys and values: value").focus();
  await release();
  await seeToast(page, /Saved/);
  assert.equal(await page.evaluate(() => document.activeElement.ariaLabel), "Keys and values: value");
});

test("a queue is paused, purged and deleted, the last two only once confirmed", async (t) => {
  const server = await startServer(t);
  await server.create("jobs");
  await server.send("jobs", "a", "b");
  const page = await open(t, `${server.url}/ui/queues/jobs`);
  await click(page, "Pause");
  await see(page.getByRole("heading"), "paused");
  assert.equal((await server.queue("jobs")).paused, true);
  await click(page, "Resume");
  await eventually(async () => (await server.queue("jobs")).paused, false);

  await click(page, "Purge");
  await see(dialog(page), "2 messages");
  await fill(page, { "Type jobs to confirm": "job" });
  await click(dialog(page), "Purge");
  await seeError(page, "Type jobs to confirm", /not "jobs"/);
  await page.keyboard.press("Escape");
  assert.deepEqual(await server.bodies("jobs"), ["a", "b"]);
  await click(page, "Purge");
  await submit(page, "Purge", { "Type jobs to confirm": "jobs" });
  await seeTile(page, "Ready", "0");

  await page.goto(`${server.url}/ui/queues/jbos`);
  await see(page, 'did you mean "jobs"');
  await follow(page, "See all queues");
  await follow(page, "jobs");
  await click(page, "Delete");
  await submit(page, "Delete");
  await see(page, "No queues yet");
});

test("the theme is chosen and remembered", async (t) => {
  const page = await open(t, `${(await startServer(t)).url}/ui`, { colorScheme: "dark" });
  const isDark = () =>
    page.evaluate(() => getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128);
  await see(page, "No queues yet");
  assert.equal(await isDark(), true);
  await click(page, "Theme: auto");
  await page.reload();
  await see(page, "Theme: light");
  assert.equal(await isDark(), false);
});

test("every page fits a phone, and passes an accessibility audit in light and dark", async (t) => {
  const server = await startServer(t);
  const long = "x".repeat(70);
  await server.create(long, { maxReceives: 1, paused: false, tags: { [long]: long } });
  await server.fail(long, long.repeat(9), JSON.stringify({ [long]: [long, 1] }));
  await server.api("POST", `queues/${long}/subscriptions`, {
    name: "on",
    toQueue: `${long}-dead`,
    paused: true,
  });
  const page = await open(t, `${server.url}/ui`, PHONE);
  for (const section of ["Dead letters", "Subscriptions", "Projects", "Tokens", "Limits", "Queues"]) {
    await goTo(page, section);
    await audit(page);
  }
  await follow(page, `${long}-dead`);
  await audit(page);
  await tab(page, "Messages");
  await page.locator("summary").click();
  await audit(page);
  await tab(page, "Settings");
  await audit(page);
  await click(page, "Send a message");
  await audit(page);
});

test("the list of queues says that the store is encrypted, and only where it is", async (t) => {
  const key = join(newHome(), "store.key");
  writeFileSync(key, "7".repeat(64));
  for (const flags of [["--encryption-key-file", key], []]) {
    const server = await startServer(t, { store: join(newHome(), "data"), flags });
    await server.create("jobs");
    const page = await open(t, server.url);
    await seeTile(page, "Queues", "1");
    assert.equal(await page.getByText("Encrypted", { exact: true }).count(), flags.length > 0 ? 1 : 0);
  }
});
