// The process behind `startStrictServer`.
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { machineNowMs } from './strict-server.js';

const settings = { limit: Infinity, windowMs: 1000, delayMs: 0, script: {} };
const arrivals = [];
const oneOffs = [];
const windows = new Map();

function fits(path, atMs) {
  const key = settings.perPath ? path : '';
  const live = windows.get(key) ?? [];
  windows.set(key, live);
  while (live.length > 0 && live[0] + settings.windowMs <= atMs) live.shift();
  if (live.length >= settings.limit) return false;
  live.push(atMs);
  return true;
}

function takeOneOff(path) {
  const index = oneOffs.findIndex((each) => (each.path ?? path) === path);
  return index < 0 ? undefined : oneOffs.splice(index, 1)[0];
}

function answer(request, response) {
  const atMs = machineNowMs();
  const scripted = takeOneOff(request.url) ?? settings.script[arrivals.length + 1] ?? settings.outage;
  const refused = !scripted && !fits(request.url, atMs);
  const refusal = { status: 429, headers: settings.retryAfter ? { 'retry-after': settings.retryAfter } : {} };
  const reply = scripted ?? (refused ? refusal : { delayMs: settings.delayMs });
  const { status = 200, headers = {}, delayMs = 0, body = JSON.stringify({ path: request.url }) } = reply;
  arrivals.push({ atMs, method: request.method, path: request.url, status, refused });
  const send = () => response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(body);
  request.resume().on('end', () => (delayMs > 0 ? setTimeout(send, delayMs) : send()));
}

function createServer() {
  const options = { keepAliveTimeout: 60_000, ...settings.tls };
  if (!settings.tls) return http.createServer(options, answer);
  const secure = https.createServer(options, answer);
  let handshakeMs = settings.firstHandshakeMs ?? 0;
  return net.createServer({ pauseOnConnect: true, noDelay: true }, (socket) => {
    setTimeout(() => secure.emit('connection', socket), handshakeMs);
    handshakeMs = 0;
  });
}

const commands = {
  async listen(initial) {
    Object.assign(settings, initial);
    const server = createServer().listen(0, '127.0.0.1');
    await once(server, 'listening');
    return server.address().port;
  },
  configure: (changes) => void Object.assign(settings, changes),
  answerNext: (reply) => void oneOffs.push(reply),
  arrivals: () => arrivals,
};

process.on('message', async ({ command, value }) => process.send({ value: await commands[command](value) }));
process.on('disconnect', () => process.exit());
