// SNS's topics, which are broadcast queues whose names end in `.topic`.

/** @import { Queue } from "./types.js" */

/**
 * What SNS calls it; nothing for any other queue.
 * @param {Queue} queue
 */
export function topicName({ name }) {
  return name.match(/^(.+)\.topic$/)?.[1];
}

/** @param {Queue} queue */
export function isFifoTopic({ name }) {
  return name.endsWith(".fifo.topic");
}

/**
 * The queue for a topic whose name was typed with or without its endings.
 * @param {string} typed
 * @param {boolean} isFifo
 */
export function topicQueueName(typed, isFifo) {
  const topic = typed.replace(/\.topic$/, "");
  return `${topic}${isFifo && !topic.endsWith(".fifo") ? ".fifo" : ""}.topic`;
}
