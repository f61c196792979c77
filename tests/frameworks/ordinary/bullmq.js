// BullMQ with its defaults: node bullmq.js INSTALLATION URL VERB JOB
"use strict";

const { appendFileSync } = require("node:fs");
const { setTimeout } = require("node:timers/promises");

const [installation, url, verb, json] = process.argv.slice(2);
const { Queue, Worker } = require("node:module").createRequire(`${installation}/`)("bullmq");
const { hostname: host, port, pathname } = new URL(url);
const connection = { host, port: Number(port), db: Number(pathname.slice(1)) };

async function run({ data: { record, seconds } }) {
  appendFileSync(record, "started\n");
  await setTimeout(seconds * 1000);
  appendFileSync(record, "finished\n");
}

if (verb === "send") {
  const { delay, ...data } = JSON.parse(json);
  new Queue("default", { connection }).add("job", data, { delay }).then(() => process.exit(0));
} else {
  new Worker("default", run, { connection });
}
