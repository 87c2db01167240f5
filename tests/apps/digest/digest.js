// SPDX-License-Identifier: MIT
// The digest service over HTTP. The server is a cluster of two workers, which get their
// connections from the primary process over a Unix socket.
"use strict";

const cluster = require("node:cluster");
const { createHash } = require("node:crypto");
const { once } = require("node:events");
const { readFileSync } = require("node:fs");
const http = require("node:http");
const { buffer, text } = require("node:stream/consumers");

async function answer(request, response) {
	const digest = createHash("sha256").update(await buffer(request)).digest("hex");
	response.end(`${request.socket.remoteAddress} ${digest}\n`);
}

async function serve(port) {
	if (cluster.isWorker) {
		http.createServer(answer).listen(port);
		return;
	}
	await Promise.all([cluster.fork(), cluster.fork()].map((worker) => once(worker, "listening")));
	console.log("listening");
}

function ask(host, port, clients, rounds) {
	const payload = readFileSync("payload");

	async function client() {
		for (let i = 0; i < rounds; i++) {
			const request = http.request({ host, port, method: "POST", agent: false });
			const [response] = await once(request.end(payload), "response");
			process.stdout.write(await text(response));
		}
	}

	for (let i = 0; i < clients; i++) client();
}

({ serve, ask })[process.argv[2]](...process.argv.slice(3));
