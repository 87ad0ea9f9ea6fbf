// A request may meet the preload, the program's own limiter and the proxy.
import { describe, expect, test } from 'vitest';
import { CLI } from '../support/cli.js';
import { startLocalServer } from '../support/local-server.js';
import { ROOT } from '../support/processes.js';
import { countRefused, gapsMs } from '../support/strict-server.js';
import { execWorld, programFile, strictServer } from './world.js';

/** With one slot, a request that was charged twice would wait for itself. */
const ONE_SLOT = 'limits = ["1000/h", "1 concurrent"]\nenv = "API_BASE_URL"';

const header = (folder) => `
  import { get } from 'node:http';
  import { createLimiter, wrapFetch } from '${folder}/dist/index.js';
  const { API, API_BASE_URL } = process.env;
  const viaHttp = (url) => new Promise((resolve) => get(url, (answer) => answer.resume().on('end', () => resolve(new Response()))));
`;

test.each(['the same', 'another'])('a limiter of %s copy of the package is charged once', async (copy) => {
  const { url, seen } = await startLocalServer();
  const { exec, used, copyPackage } = execWorld(url, ONE_SLOT);
  const ended = await exec(`${header(copy === 'another' ? copyPackage() : ROOT)}
    import { fetch as undiciFetch } from 'undici';
    const limiter = createLimiter({ name: 'API', limits: '1000/h' });
    const late = async (...args) => (await new Promise((done) => setTimeout(done, 5)), fetch(...args));
    for (const base of [API, API_BASE_URL]) {
      for (const send of [undefined, late, viaHttp, undiciFetch]) await (await wrapFetch(limiter, { fetch: send })(base + '/a?b')).text();
      await limiter.run(async () => (await fetch(base + '/a?b')).text());
      await limiter.run(() => viaHttp(base + '/a?b'));
    }`);
  expect(ended).toMatchObject({ code: 0, stderr: '' });
  expect([seen.length, await used()]).toEqual([12, 12]);
  expect(new Set(seen.map((each) => each.url))).toEqual(new Set(['/a?b']));
});

test.each([
  [1, 'the same'],
  [3, 'the same'],
  [1, 'another'],
])(
  'a request takes over the slot of a held permit: %i slots, %s copy of the package',
  async (slots, copy) => {
    let [open, mostOpen] = [0, 0];
    const { url } = await startLocalServer((_, response) => {
      mostOpen = Math.max(mostOpen, ++open);
      setTimeout(() => response.end(String(open--)), 30);
    });
    const { exec, used, copyPackage } = execWorld(url, `limits = ["1000/h", "${slots} concurrent"]`);
    const ended = await exec(`${header(copy === 'another' ? copyPackage() : ROOT)}
    const limiter = createLimiter({ name: 'api', limits: [] });
    await Promise.all(Array.from({ length: 6 }, async () => {
      const permit = await limiter.acquire({ maxWait: '30s' });
      await Promise.all([fetch(API).then((response) => response.text()), viaHttp(API)]);
      permit.release();
    }));`);
    expect(ended).toMatchObject({ code: 0, stderr: '' });
    expect(mostOpen).toBeLessThanOrEqual(slots);
    expect(await used()).toBe(6 + 12);
  },
);

test("a request takes over its own key's slot, while another key's permit is held too", async () => {
  const { url, seen } = await startLocalServer();
  const { exec } = execWorld(url, 'limits = ["1000/h"]');
  const ended = await exec(`${header(ROOT)}
    const limiter = createLimiter({ limits: [], rules: [{ per: 'key', limits: ['1 concurrent'] }] });
    const permits = [await limiter.acquire({ key: 'a' }), await limiter.acquire({ key: 'b' })];
    await (await wrapFetch(limiter, { key: () => 'b', maxWait: '30s' })(API)).text();
    for (const permit of permits) permit.release();`);
  expect(ended).toMatchObject({ code: 0, stderr: '' });
  expect(seen).toHaveLength(1);
});

describe('permits that are never released', () => {
  const COLLECT = `
    (await import('node:v8')).setFlagsFromString('--expose-gc');
    const gc = (await import('node:vm')).runInNewContext('gc');
    const collect = () => new Promise((resolve) => setTimeout(resolve, 10)).then(() => gc());`;

  test.each([
    [
      'whose slots requests have taken',
      `await shared.acquire({ maxWait: '30s' });
      await collect();
      await (await fetch(API)).text();`,
    ],
    [
      'whose private limiters were dropped',
      `await createLimiter({ limits: '1 concurrent', onEvent }).acquire();
      await (await fetch(API)).text();`,
    ],
  ])('and %s are collected', async (_, request) => {
    const { url } = await startLocalServer();
    const ended = await execWorld(url, ONE_SLOT).exec(`${header(ROOT)} ${COLLECT}
    const done = new Set();
    globalThis.onEvent = ({ type, id }) => type === 'done' && done.add(id);
    const shared = createLimiter({ name: 'api', limits: [], onEvent });
    async function request() { ${request} }
    for (let i = 0; i < 20; i++) await request();
    // The last is still in the list, and the oldest may be in use.
    for (let tries = 0; tries < 300 && done.size < 18; tries++) await collect();
    console.log(String(done.size));`);
    expect(ended).toMatchObject({ code: 0, stderr: '' });
    expect(Number(ended.stdout)).toBeGreaterThanOrEqual(18);
  });
});

test('a slot that setLimits stops counting for a while is still taken over', async () => {
  const { url, seen } = await startLocalServer();
  const ended = await execWorld(url, 'limits = ["1000/h"]').exec(`${header(ROOT)}
    const limiter = createLimiter({ limits: '2 concurrent' });
    const send = () => wrapFetch(limiter, { maxWait: '5s' })(API).then((response) => response.text());
    const permits = [await limiter.acquire(), await limiter.acquire()];
    await limiter.setLimits([]);
    await send();
    await limiter.setLimits('1 concurrent');
    await send();
    for (const permit of permits) permit.release();`);
  expect([ended.code, ended.stderr, seen.length]).toEqual([0, '', 2]);
});

test('the API gets the headers that it would get without paceline', async () => {
  const { url, seen } = await startLocalServer();
  const { write, shell } = execWorld(url, ONE_SLOT);
  write(
    'main.mjs',
    `${header(ROOT)} const base = API_BASE_URL ?? API;
     await wrapFetch(createLimiter({ name: 'api', limits: [] }))(base); await fetch(base); await viaHttp(API);`,
  );
  await shell('node main.mjs; paceline exec node main.mjs').exited;
  const headers = seen.map((each) => each.headers);
  expect(headers).toHaveLength(6);
  expect(headers.slice(3)).toEqual(headers.slice(0, 3));
});

test('a Request for the proxy keeps its body', async () => {
  const { url, seen } = await startLocalServer();
  const ended = await execWorld(url, ONE_SLOT).exec(`
    for (const body of ['text', new Blob(['stream']).stream()])
      await fetch(new Request(process.env.API_BASE_URL + '/a', { method: 'POST', body, duplex: 'half' }));`);
  expect(ended).toMatchObject({ code: 0, stderr: '' });
  expect(seen.map(({ url, body }) => `${url} ${body}`)).toEqual(['/a text', '/a stream']);
});

test.each([
  ['the file', '1/300ms', '100/s'],
  ['the program', '100/s', '1/300ms'],
])('the stricter limit holds when it is that of %s', async (_, inFile, inProgram) => {
  const server = await strictServer({ limit: 1, windowMs: 300 });
  await execWorld(server.url, `limits = "${inFile}"`).exec(`${header(ROOT)}
    const limiter = createLimiter({ name: 'api', limits: [] });
    await limiter.setLimits('${inProgram}');
    await Promise.all([1, 2, 3, 4].map(() => wrapFetch(limiter)(API)));`);
  const arrivals = await server.arrivals();
  expect([arrivals.length, countRefused(arrivals)]).toEqual([4, 0]);
});

test.each([
  ['"50%"', 'undefined', 2],
  ['"50%"', '0', 2],
  ['"50%"', '"75%"', 1],
  ['0', 'undefined', 4],
])(
  'with a headroom of %s in the file and %s in the program, %i of 4 calls go',
  async (inFile, own, granted) => {
    const { url } = await startLocalServer();
    const ended = await execWorld(url, `limits = "4/h"\nheadroom = ${inFile}`).exec(`${header(ROOT)}
    const limiter = createLimiter({ name: 'api', limits: [], headroom: ${own} });
    for (const _ of [1, 2, 3, 4]) if (await limiter.tryAcquire()) process.stdout.write('.');`);
    expect(ended).toMatchObject({ code: 0, stdout: '.'.repeat(granted) });
  },
);

test("a program's own limiter keeps the file's margin, where that is longer", async () => {
  const { url } = await startLocalServer();
  const { stdout } = await execWorld(url, 'limits = "1/100ms"\nmargin = "1500ms"').exec(`${header(ROOT)}
    const limiter = createLimiter({ name: 'api', limits: [], margin: 0 });
    const startMs = performance.now();
    for (const _ of [1, 2]) await limiter.acquire();
    console.log(String(performance.now() - startMs));`);
  expect(Number(stdout)).toBeGreaterThanOrEqual(1500);
});

test("a limiter with the quota's name in another store keeps to its own limits", async () => {
  const { url, seen } = await startLocalServer();
  const { exec, used } = execWorld(url, 'limits = ["1000/h", "9000 tokens/h"]\nllm = true');
  const ended = await exec(`${header(ROOT)}
    const limited = wrapFetch(createLimiter({ name: 'api', limits: '5/s', store: './elsewhere' }));
    await limited(API + '/v1/chat/completions', { method: 'POST', body: '{"model":"m","max_tokens":9,"messages":[]}' });`);
  expect(ended).toMatchObject({ code: 0, stderr: '' });
  expect([seen.length, await used()]).toEqual([1, 1]);
});

test("a limiter of another name is charged too, and the two make one's retries", async () => {
  const { url, seen } = await startLocalServer(({ url, socket }, response) =>
    url === '/cut' ? socket.destroy() : response.writeHead(500).end(),
  );
  const { exec, used } = execWorld(
    url,
    'limits = "1000/h"\nenv = "API_BASE_URL"\nretry = { retries = 2, base = "1ms" }',
  );
  await exec(`${header(ROOT)}
    const limited = wrapFetch(createLimiter({ name: 'own', limits: '1000/h', retry: { retries: 2, base: 1 } }));
    await limited(API + '/cut').catch(() => {});
    await limited(API_BASE_URL + '/fail');`);
  expect(seen.map((each) => each.url).join('')).toBe('/cut/cut/cut/fail/fail/fail');
  expect([await used(), await used('own')]).toEqual([6, 6]);
});

test("an SDK's own retries add none", async () => {
  const { url, seen } = await startLocalServer((_, response) => response.writeHead(500).end());
  await execWorld(
    url,
    'limits = "1000/h"\nenv = "OPENAI_BASE_URL"\nretry = { retries = 2, base = "1ms" }',
  ).exec(
    `import OpenAI from 'openai'; await new OpenAI({ apiKey: 'test', baseURL: process.env.OPENAI_BASE_URL ?? process.exit(1) }).models.list();`,
    { env: { OPENAI_BASE_URL: undefined } },
  );
  expect(seen).toHaveLength(3);
});

test('what an attempt leaves running pays for itself', async () => {
  const { url, seen } = await startLocalServer();
  const { exec, used } = execWorld(url);
  await exec(`${header(ROOT)}
    let resume;
    const send = (...args) => (new Promise((resolve) => (resume = resolve)).then(() => fetch(API)), fetch(...args));
    await wrapFetch(createLimiter({ name: 'api', limits: [] }), { fetch: send })(API);
    resume();`);
  expect([seen.length, await used()]).toEqual([2, 2]);
});

test.each([
  ['Node', `node ${programFile('client.cjs')}`],
  ['Python', `python3 ${programFile('client.py')}`],
])('exec inside exec keeps the quotas of both for %s, and charges each once', async (_, command) => {
  const { url, seen } = await startLocalServer();
  const { shell, write, used } = execWorld(url, ONE_SLOT);
  write('inner.toml', `[inner]\nurl = "${url}"\n${ONE_SLOT}`);
  const ended = await shell(`paceline exec paceline exec paceline exec --config inner.toml ${command}`)
    .exited;
  expect(ended).toMatchObject({ code: 0, stderr: '' });
  expect([seen.length, await used(), await used('inner')]).toEqual([15, 15, 15]);
});

test('an inner exec does not lift the limits of an outer one', async () => {
  const server = await strictServer();
  const { run, write } = execWorld(server.url, 'limits = "1/100ms"\nenv = "API_BASE_URL"');
  write('inner.toml', `[api]\nurl = "${server.url}"\nlimits = "1000/s"\nenv = "API_BASE_URL"`);
  for (const command of [`node ${programFile('client.cjs')}`, `python3 ${programFile('client.py')}`])
    await run(`exec node ${CLI} exec --config inner.toml ${command}`);
  const gaps = gapsMs(await server.arrivals());
  expect(gaps).toHaveLength(29);
  expect(Math.min(...gaps)).toBeGreaterThanOrEqual(100);
});

test('paceline fetch inside exec is charged once', async () => {
  const { url, seen } = await startLocalServer();
  const { shell, used } = execWorld(url, ONE_SLOT);
  const { code } = await shell('echo $API/a > urls; paceline exec paceline fetch -n api -l 9/s urls').exited;
  expect([code, seen.length, await used()]).toEqual([0, 1, 1]);
});

test('a redirect into a quota is charged to it, from another host, another quota or the proxy', async () => {
  const api = await startLocalServer();
  const redirect = (_, response) => response.writeHead(307, { location: `${api.url}/there` }).end();
  const [stranger, other] = [await startLocalServer(redirect), await startLocalServer(redirect)];
  const { exec, used } = execWorld(
    api.url,
    `${ONE_SLOT}\n[other]\nurl = "${other.url}"\nenv = "OTHER_URL"\nlimits = ["1000/h", "1 concurrent"]`,
  );
  const ended = await exec(`
    for (const base of ['${stranger.url}', '${other.url}', process.env.OTHER_URL]) {
      const response = await fetch(base, { method: 'POST', body: 'text' });
      await response.text();
      console.log(response.url, String(response.redirected));
    }`);
  expect(ended).toMatchObject({ code: 0, stderr: '', stdout: `${api.url}/there true\n`.repeat(3) });
  expect(api.seen.map(({ body }) => String(body))).toEqual(['text', 'text', 'text']);
  expect([await used(), await used('other')]).toEqual([3, 2]);
});

test('a fetch outside every quota acts as it does without paceline', async () => {
  const stranger = await startLocalServer(({ url }, response) =>
    url === '/moved' ? response.writeHead(303, { location: '/here' }).end() : response.end('body'),
  );
  const { write, shell } = execWorld((await startLocalServer()).url);
  write(
    'main.mjs',
    `const url = '${stranger.url}';
     const post = (body) => ({ method: 'POST', body, duplex: 'half', headers: { authorization: 'key' } });
     for (const args of [
       [url + '/moved', post('text')],
       [new Request(url + '/moved', post('text'))],
       [new Request(url, post(new Blob(['stream']).stream()))],
       [new Request(url, { referrer: url + '/from', cache: 'no-store' })],
       [url + '/moved', { redirect: 'manual' }],
       [url + '/moved', { redirect: 'error' }],
       [url, { signal: AbortSignal.abort() }],
       ['data:,text'],
       [new Request('data:,text')],
       ['no URL'],
     ]) {
       const read = async (each) => [each.status, each.url, each.redirected, each.type, await each.text()];
       console.log(JSON.stringify(await fetch(...args).then(read, String)));
     }`,
  );
  const outcome = async (command) => ({
    stdout: (await shell(command).exited).stdout,
    seen: stranger.seen.splice(0).map(({ url, headers, body }) => [url, headers, String(body)]),
  });
  const plain = await outcome('node main.mjs');
  expect(plain.seen).toHaveLength(8);
  expect(await outcome('paceline exec node main.mjs')).toEqual(plain);
});
