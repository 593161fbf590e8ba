// Subscriptions: of one queue, and of the whole project.

import { call } from "/ui/shared/api.js";
import {
  ago,
  aside,
  badge,
  button,
  code,
  count,
  empty,
  heading,
  offsetPager,
  pager,
  row,
  table,
} from "/ui/shared/components.js";
import { act } from "/ui/shared/dialog.js";
import { h } from "/ui/shared/dom.js";
import { counted, number } from "/ui/shared/format.js";
import { icon } from "/ui/shared/icons.js";
import { live, refresh } from "/ui/shared/live.js";
import { abridged } from "/ui/shared/reasons.js";
import { parameter } from "/ui/shared/shell.js";
import { deleteSubscription } from "./losses.js";
import { loadOverview, noMatch, queueSearch, view } from "./queues.js";
import { listAll, may, queueLink, queueRoute } from "./scope.js";
import { rotateSigningSecret } from "./secrets.js";
import { createSubscription, editSubscription, subscriptionRoute } from "./subscription-forms.js";

/** @import { Queue, Subscription } from "./types.js" */

const PAGE_QUEUES = 20;
const PAGE_ROWS = 100;
const FILTER_CHARS_MAX = 300;
const PURPOSE =
  "A subscription pushes a queue's messages to a webhook, a WebSocket, a workflow or another queue.";
const TONES = /** @type {const} */ ({ running: "good", paused: "warn", down: "bad", pending: "warn" });
const SNS_FORMS = { envelope: ", in SNS's envelope", raw: ", raw, as SNS does" };

/** @param {import("/ui/shared/shell.js").Visit} visit */
export function subscriptionsPage({ signal }) {
  const load = () => loadOverview({ only: "subscribed", limit: PAGE_QUEUES });

  /** @param {import("./types.js").Overview} page */
  function draw({ offset, matching, queues, subscriptions }) {
    if (matching === 0 && parameter("search")) return noMatch();
    if (matching === 0) return empty("push", "No subscriptions", `${PURPOSE} Open a queue to add one.`);
    const turn = (/** @type {number} */ to) => to >= 0 && to < matching && (() => view({ offset: to }));
    const position = `${counted(matching, "queue")} with subscriptions`;
    const shown = Map.groupBy(subscriptions, ({ queue }) => queue);
    const unlisted = queues.map(({ name, subscriptions: total }) => {
      const more = total - (shown.get(name)?.length ?? 0);
      return more > 0 && aside(queueLink(name, name, { tab: "subscriptions" }), ` has ${number(more)} more.`);
    });
    return [
      list(subscriptions, true),
      unlisted,
      matching > PAGE_QUEUES && pager(position, turn(offset - PAGE_QUEUES), turn(offset + PAGE_QUEUES)),
    ];
  }

  return [heading("Subscriptions", null, queueSearch("Search queues")), live(signal, load, draw)];
}

/**
 * @param {AbortSignal} signal
 * @param {Queue} queue
 */
export function subscriptionsPanel(signal, queue) {
  const adder = () =>
    may("admin") && button([icon("plus"), "New subscription"], () => createSubscription(queue));
  let wanted = 0;
  const turn = (/** @type {number} */ offset) => {
    wanted = offset;
    refresh();
  };

  /** @param {Subscription[]} all */
  function draw(all) {
    if (all.length === 0) return empty("push", "No subscriptions", PURPOSE, adder());
    // A page that deletions have emptied gives way to the last one.
    const offset = Math.min(wanted, Math.floor((all.length - 1) / PAGE_ROWS) * PAGE_ROWS);
    return [
      list(all.slice(offset, offset + PAGE_ROWS), false),
      offsetPager({ offset, size: PAGE_ROWS, total: all.length }, turn),
      row(adder()),
    ];
  }

  return live(signal, () => listOf(queue.name), draw);
}

/**
 * @param {string} queue
 * @returns {Promise<Subscription[]>}
 */
function listOf(queue) {
  return listAll(`${queueRoute(queue)}/subscriptions`, "subscriptions");
}

/**
 * @param {Subscription} subscription
 * @param {boolean} namesQueue
 * @returns {import("/ui/shared/dom.js").Content}
 */
function describe(subscription, namesQueue) {
  const { name, queue, copy, webhook, ws, workflow, toQueue, email, sms, sns, status } = subscription;
  const address = webhook ?? ws ?? email ?? sms;
  const wait = reasonToWait(subscription);
  return [
    h("b", {}, name),
    aside(
      copy ? "Copies " : "Moves ",
      namesQueue && [queueLink(queue, queue, { tab: "subscriptions" }), " "],
      "to ",
      toQueue ? queueLink(toQueue) : (address ?? `the workflow ${workflow}`),
      sns && SNS_FORMS[sns],
    ),
    filterNote(subscription),
    wait && aside(wait),
    status.lastError &&
      aside(
        h(
          "span",
          { class: status.state === "down" && "problem" },
          "Last error",
          status.lastErrorAt && [", ", ago(status.lastErrorAt)],
          ": ",
          abridged(status.lastError),
        ),
      ),
  ];
}

/** @param {Subscription} subscription */
function filterNote({ filter, filterScope, status }) {
  if (!filter) return false;
  const text = JSON.stringify(filter);
  const start = text.length > FILTER_CHARS_MAX ? `${text.slice(0, FILTER_CHARS_MAX)}…` : text;
  return aside(`Filter on the ${filterScope}: `, code(start), ` · ${number(status.passedOver)} passed over`);
}

/** @param {Subscription} subscription */
function reasonToWait({ copy, email, sms, paused, status }) {
  if (email) return "No mail is sent, so it stays pending and gets no copies.";
  if (sms) return "No text is sent: its copies wait in the backlog.";
  if (status.state === "pending") return "It gets no copies until its endpoint confirms it.";
  return (
    status.state === "paused" && !paused && `It waits because its ${copy ? "backlog" : "queue"} is paused.`
  );
}

/**
 * @param {Subscription[]} subscriptions
 * @param {boolean} namesQueues
 */
function list(subscriptions, namesQueues) {
  const linked = (/** @type {string | null | undefined} */ queue, /** @type {number} */ value) =>
    queue && value > 0 ? queueLink(queue, number(value)) : count(value);
  /** @param {Subscription} subscription */
  const actions = (subscription) => {
    const [{ name, paused, webhook, sns }, route] = [subscription, subscriptionRoute(subscription)];
    const toggle = () => call("PATCH", route, { paused: !paused });
    return row(
      button(paused ? "Resume" : "Pause", () => act(toggle), "small"),
      button("Edit", () => editSubscription(subscription), "small"),
      webhook && !sns && button("Rotate secret", () => rotateSigningSecret(name, route), "small"),
      button("Delete", () => deleteSubscription(subscription, route), "small danger"),
    );
  };
  return table(subscriptions, subscriptionRoute, [
    { title: "Subscription", look: "main", cell: (subscription) => describe(subscription, namesQueues) },
    { title: "Status", cell: ({ status }) => badge(status.state, TONES[status.state]) },
    {
      title: "Backlog",
      look: "number",
      cell: ({ backlogQueue, status }) => linked(backlogQueue, status.backlog),
    },
    {
      title: "Dead letters",
      look: "number",
      cell: ({ deadLetterQueue, status }) => linked(deadLetterQueue, status.deadLetters),
    },
    { title: "Delivered", look: "number wide", cell: ({ status }) => count(status.delivered) },
    may("admin") && { title: "Actions", look: "actions wraps", cell: actions },
  ]);
}
