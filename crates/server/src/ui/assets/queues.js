// Lists of queues. The server searches, sorts and pages them, so a page costs the same with 10 queues or 10,000.

import { call, query } from "/ui/shared/api.js";
import { sparkline } from "/ui/shared/chart.js";
import {
  aside,
  badge,
  button,
  code,
  count,
  empty,
  heading,
  offsetPager,
  searchBox,
  table,
  tiles,
} from "/ui/shared/components.js";
import { h } from "/ui/shared/dom.js";
import { counted, duration, number } from "/ui/shared/format.js";
import { icon } from "/ui/shared/icons.js";
import { live, refresh } from "/ui/shared/live.js";
import { parameter, setParameters } from "/ui/shared/shell.js";
import { textBlock } from "/ui/shared/text.js";
import { command, link, may, project, queueLink } from "./scope.js";
import { createQueue } from "./settings.js";
import { isFifoTopic, topicName } from "./topics.js";

/** @import { Column } from "/ui/shared/components.js" */
/** @import { Visit } from "/ui/shared/shell.js" */
/** @import { Overview, Queue } from "./types.js" */
/** @typedef {Overview["queues"][number]} Row */

const PAGE_ROWS = 50;

/** @param {Visit} visit */
export function queuesPage({ signal }) {
  const creator = () => may("create") && button([icon("plus"), "New queue"], createQueue, "primary");

  /** @param {Overview} overview */
  function draw(overview) {
    const { total, counts, deadLetters, archived, isEncrypted } = overview;
    if (total === 0) {
      const advice = "Make one here or from a shell, then send it a message.";
      return empty(
        "queue",
        "No queues yet",
        advice,
        textBlock(`${command("create jobs")}\n${command("send jobs hello")}`),
      );
    }
    return [
      tiles(
        ["Queues", number(total)],
        ["Ready", number(counts.ready)],
        ["In flight", number(counts.inFlight)],
        ["Delayed", number(counts.delayed)],
        deadLetters !== null && [
          "Dead letters",
          h("a", { href: link("/ui/dead-letters") }, number(deadLetters)),
          deadLetters > 0 && "bad",
        ],
        archived > 0 && ["Archived", number(archived)],
        isEncrypted && ["Store", "Encrypted"],
      ),
      list(overview, [
        sortable("name", {
          title: "Name",
          look: "main",
          cell: (queue) => [queueLink(queue.name), badges(queue), tags(queue)],
        }),
        sortable("ready", { title: "Ready", look: "number", cell: ready }),
        sortable("inFlight", {
          title: "In flight",
          look: "number",
          cell: ({ counts }) => count(counts.inFlight),
        }),
        sortable("delayed", {
          title: "Delayed",
          look: "number wide",
          cell: ({ counts }) => count(counts.delayed),
        }),
        sortable("oldest", OLDEST),
        sortable("oldestReady", {
          title: "Oldest ready",
          look: "number wide",
          cell: (queue) => age(!isArchive(queue) ? queue.oldestReadyAgeSeconds : null),
        }),
        TREND,
      ]),
    ];
  }

  return [
    heading("Queues", null, queueSearch("Search names and tags"), creator()),
    live(signal, () => loadOverview({ sort: parameter("sort") }), draw),
  ];
}

/** @param {Visit} visit */
export function deadLettersPage({ signal }) {
  /** @param {Overview} overview */
  function draw(overview) {
    if (overview.matching === 0 && !parameter("search")) {
      if (overview.deadLetters === null)
        return empty("key", "None in reach", "This token cannot reach its queues' dead-letter queues.");
      const advice = [
        "Set ",
        code("Max receives"),
        " on a queue, and messages that keep failing will wait here.",
      ];
      return empty("check", "No dead-letter queues", advice);
    }
    /** @param {Row} queue */
    const origin = ({ owner, sources }) =>
      owner
        ? `From the subscription ${owner.subscription} of ${owner.queue}`
        : `From ${counted(sources, "queue")}`;
    const held = (/** @type {Row} */ queue) => (depth(queue) ? badge(number(depth(queue)), "bad") : count(0));
    return list(overview, [
      {
        title: "Dead-letter queue",
        look: "main",
        cell: (queue) => [queueLink(queue.name), aside(origin(queue))],
      },
      { title: "Messages", look: "number", cell: held },
      OLDEST,
      TREND,
    ]);
  }

  return [
    heading(
      "Dead letters",
      "Open a queue to see why its messages failed, and to send them back.",
      queueSearch("Search"),
    ),
    live(signal, () => loadOverview({ only: "deadLetters", sort: "total" }), draw),
  ];
}

/**
 * @param {import("/ui/shared/api.js").Query} values
 * @returns {Promise<Overview>}
 */
export function loadOverview(values) {
  const place = {
    project: project(),
    search: parameter("search"),
    offset: parameter("offset"),
    limit: PAGE_ROWS,
  };
  return call("GET", `/queues${query({ ...place, ...values })}`);
}

/** @param {string} label */
export function queueSearch(label) {
  return searchBox(label, parameter("search"), (search) => view({ search, offset: 0 }));
}

/** @param {Record<string, string | number>} values */
export function view(values) {
  setParameters(values);
  refresh();
}

export function noMatch() {
  return empty("search", "No queue matches", `None has "${parameter("search")}" in its name or tags.`);
}

/** @param {Queue} queue */
function depth({ counts }) {
  return counts.ready + counts.inFlight + counts.delayed;
}

/**
 * Whether it only keeps what is done with, so that its depth and age are no backlog.
 * @param {Queue} queue
 */
export function isArchive({ archiveOf, sources }) {
  return archiveOf.length > 0 && sources === 0;
}

/** @param {Queue} queue */
function ready(queue) {
  const { ready } = queue.counts;
  return isArchive(queue) ? h("span", { class: "muted" }, `${number(ready)} kept`) : count(ready);
}

/** @param {Queue} queue */
export function badges(queue) {
  const { failing } = queue.schedules;
  return [
    (queue.type === "fifo" || isFifoTopic(queue)) && badge("FIFO", "info"),
    queue.type === "broadcast" && badge(topicName(queue) ? "topic" : "broadcast", "info"),
    queue.sources > 0 && badge("dead letters", depth(queue) > 0 ? "bad" : "plain"),
    queue.lacksDeadLetterQueue && badge("dead-letter queue missing", "bad"),
    queue.archiveOf.length > 0 && badge("archive"),
    queue.lacksArchive && badge("archive missing", "bad"),
    failing > 0 && badge(`${counted(failing, "schedule")} failing`, "bad"),
    queue.paused && badge("paused", "warn"),
  ];
}

/** @param {Queue} queue */
function tags(queue) {
  const pairs = Object.entries(queue.tags).map(([key, value]) => (value ? `${key}=${value}` : key));
  return pairs.length > 0 && aside(h("span", { class: "clamped" }, pairs.join(" · ")));
}

/** @param {number | null} [seconds] */
function age(seconds) {
  return seconds == null ? h("span", { class: "muted" }, "–") : duration(seconds, 2);
}

/** @type {Column<Row>} */
const OLDEST = {
  title: "Oldest",
  look: "number",
  cell: (queue) => age(!isArchive(queue) ? queue.oldestAgeSeconds : null),
};

/** @type {Column<Row>} */
const TREND = {
  title: "Last hour",
  cell: ({ trend }) => sparkline(trend, `Depth from ${number(trend[0])} to ${number(trend.at(-1) ?? 0)}`),
};

/**
 * @param {string} sort
 * @param {Column<Row>} column
 * @returns {Column<Row>}
 */
function sortable(sort, column) {
  const sorted = sort === (parameter("sort") || "name") && (sort === "name" ? "ascending" : "descending");
  return { ...column, sorted, head: button(column.title, () => view({ sort, offset: 0 })) };
}

/**
 * @param {Overview} overview
 * @param {Column<Row>[]} columns
 */
function list({ queues, offset, matching }, columns) {
  if (matching === 0) return noMatch();
  const pages = offsetPager({ offset, size: PAGE_ROWS, total: matching }, (offset) => view({ offset }));
  return [table(queues, ({ id }) => id, columns), pages];
}
