import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { HostQueue } from '../../src/cli/fetch/host-queue.js';
import { parseLine } from '../../src/cli/fetch/list/line.js';
import { ListSource } from '../../src/cli/fetch/list/source.js';
import { Progress } from '../../src/cli/fetch/progress.js';
import { formatResult, isTornResult, readResult } from '../../src/cli/fetch/result.js';
import { tempDir } from '../support/temp.js';

describe('a list', () => {
  async function linesOf(bytes) {
    const path = join(tempDir(), 'urls.txt');
    writeFileSync(path, bytes);
    const lines = [];
    for await (const some of new ListSource(path).lines()) lines.push(...some);
    return lines;
  }

  const utf16 = (text) => Buffer.from(`\ufeff${text}`, 'utf16le');
  test.each([
    ['LF', 'a\n\né'],
    ['a byte order mark and CRLF', '\ufeffa\r\n\r\né'],
    ['CR', 'a\r\ré'],
    ['UTF-16LE', utf16('a\r\n\r\né')],
    ['UTF-16BE', utf16('a\r\n\r\né').swap16()],
  ])('is read with %s', async (_, bytes) => {
    expect(await linesOf(bytes)).toEqual(['a', '', 'é']);
  });

  test('keeps its lines when a read ends inside a CRLF or a character', async () => {
    const first = 'a'.repeat(65_535);
    expect(await linesOf(`${first}\r\nb`)).toEqual([first, 'b']);
    expect(await linesOf(`${first}é\nb`)).toEqual([`${first}é`, 'b']);
  });

  test.each([
    [' \thttp://a/x \u00a0', 'http://a/x'],
    ['\ufeffhttp://a/x\u200b', 'http://a/x'],
    ['http://a/x#part  # a note', 'http://a/x#part'],
    ['"http://a/x,y"', 'http://a/x,y'],
    ['"HTTP://A/café au lait" # a note', 'http://a/caf%C3%A9%20au%20lait'],
    ["'http://a/it's, too'", "http://a/it's,%20too"],
    ['\u200ehttp://a/x\u202c\x1a', 'http://a/x'],
    ['http://a/?q=two words&page=2', 'http://a/?q=two%20words&page=2'],
    ['http://a/?id=1,2,3', 'http://a/?id=1,2,3'],
    ['http://a/?at=40.7,-73.9', 'http://a/?at=40.7,-73.9'],
    ['http://a/?fields=title,year', 'http://a/?fields=title,year'],
    ['http://a/?titles=Paris|Rome', 'http://a/?titles=Paris|Rome'],
    ['http://a/1;2;3?site=x', 'http://a/1;2;3?site=x'],
    ['http://a/wiki/Paris,_Texas', 'http://a/wiki/Paris,_Texas'],
    ['http://a/?q=', 'http://a/?q='],
    ['http://a/?q=1#part # a note', 'http://a/?q=1#part'],
    ['http://a/?next=http://b/', 'http://a/?next=http://b/'],
    ['"http://a/?q="two words""', 'http://a/?q=%22two%20words%22'],
    ['"http://a/?q=""a b"" OR c"', 'http://a/?q=%22a%20b%22%20OR%20c'],
    ['  # http://a/x', undefined],
    [' ', undefined],
  ])('reads the line %j', (line, href) => {
    const parsed = parseLine(line);
    expect(parsed?.problem ?? parsed?.url.href).toBe(href);
  });

  test.each([
    '/points/39.7456,-97.0892',
    '/route/13.38,52.51;13.39,52.52',
    '/maps/@40.7,-73.9,15z',
    '/cid/2244/property/MolecularFormula,MolecularWeight/JSON',
    '/iiif/0,0,512,512/!200,200/0/default.jpg',
    '/iiif/full/843,/0/default.jpg',
    '/w_300,h_200,c_fill/a.jpg',
    '/questions/1;2;3/answers',
    '/10.1002/(SICI)1097-0258(19980815)17:15<1661::AID-SIM968>3.0.CO;2-2',
    '/articles/0,7340,L-123,00.html',
    '/wiki/10,000_Maniacs',
    '/?ids=3fa85f64,b7c1d2e9',
    '/?genes=BRCA1,EGFR',
    '/?titles=Paris|iPhone|1984|Rome|Oslo|Bern|Riga|Lima|Baku|Doha',
    '/?filter={"a": 1,"b":[2,3]}',
    '/page#:~:text=one,two',
    '/page#Two words',
    '/?letter=A#top',
    '/page.php?id=3#',
  ])('takes %s for one URL', (path) => {
    const parsed = parseLine(`http://a${path}`);
    expect(parsed.problem ?? parsed.text).toBe(`http://a${path}`);
  });

  test.each([
    ['example.org/x?key=s3cret', '"example.org…" does not start with http'],
    ['s3cret', 'it does not start with http'],
    ['API_KEY=s3cret', 'it does not start with http'],
    ['"http://a/x","First"', 'more than one column'],
    ['"http://a/x",First', 'more than one column'],
    ...[
      ',First',
      ',42',
      ',,',
      ',',
      ';First',
      '|First',
      ' note',
      '\u00a0note',
      ',1/2/2024',
      ',http://a/y?z=1',
    ].flatMap((more) => [
      [`http://a/1${more}`, 'a note or a column'],
      [`http://a/?q=x${more}`, 'a note or a column'],
    ]),
    ...['a,N/A', 'a,2024/01/02', 'a.jpg,images/a.jpg', 'a (note)', 'a,(1,2)', '?id=PMC1,First'].map((end) => [
      `http://a/${end}`,
      'a note or a column',
    ]),
    ['http://a,First', 'a note or a column'],
    ['http://a/?q=C# tips', 'write %23'],
    ['http://a/?q=color #fff', 'write %23'],
    ...['C# tips', 'C#', 'C#tips', 'C#+tips', 'C#&page=2', '#fff', 'G#', 'no#1 fan', 'color #fff'].map(
      (q) => [`"http://a/?q=${q}"`, 'write %23'],
    ),
    ['http://a/?x=1&amp;y=2', 'write & alone'],
    ['file:///data.txt', 'does not start with http'],
    ['http://a/x\tTitle', 'more than one column'],
    ['http://a/x http://a/y', 'more than one column'],
    ['http://me:s3cret@a/x', 'user name or password'],
    ['http://me:s3cret@a:port/x', 'is not a valid URL'],
    ['http://me:s3cret/with?marks@a/x', 'is not a valid URL'],
    ['ftp://me:s3cret@a/x', 'does not start with http'],
    ['http://a/caf\ufffd', 'save the list as UTF-8'],
  ])('refuses the line %j, and shows no secret', (line, why) => {
    const { problem } = parseLine(line);
    expect(problem).toContain(why);
    expect(problem).not.toContain('s3cret');
  });
});

describe('a result', () => {
  const format = (body, url = 'http://a/') =>
    [...formatResult({ url, status: 404 }, Buffer.from(body), url !== 'http://a/')].join('');

  test.each([
    ['text', 'é\r\n\t"\u2028', 'body'],
    ['text with a byte order mark', '\ufeffa', 'body'],
    ['nothing', '', 'body'],
    ['long text', `a${'😀"é'.repeat(30_000)}`, 'body'],
    ['long text that ends in binary', `${'abcdefg'.repeat(30_000)}\0`, 'bodyBase64'],
    ['Latin-1', [0x63, 0xe9], 'bodyBase64'],
    ['binary that is valid UTF-8', [0, 1, 2], 'bodyBase64'],
  ])('gives back the bytes of %s', (_, body, field) => {
    const result = JSON.parse(format(body));
    const bytes = Buffer.from(result[field], field === 'body' ? 'utf8' : 'base64');
    expect(bytes.toString('hex')).toBe(Buffer.from(body).toString('hex'));
  });

  test('is known as torn wherever it is cut, and as whole only at its end', () => {
    for (const url of ['http://a/', 'HTTPS://a/é"\\😀']) {
      const bytes = Buffer.from(format('é "}\n', url).trimEnd());
      for (let length = 1; length <= bytes.length; length++) {
        const text = bytes.subarray(0, length).toString();
        const whole = length === bytes.length;
        expect([text, isTornResult(text), readResult(text) !== undefined]).toEqual([text, !whole, whole]);
      }
    }
  });

  test.each([
    'notes',
    '{"id":1',
    '{"url":"http://a/","title":"mine',
    '{"url":"http://a/","status":200}',
    '{"url":"http://a/","status":200,"contentType":"text/html"}',
    'null',
  ])('is not seen in %s', (text) => {
    expect([isTornResult(text), readResult(text)]).toEqual([false, undefined]);
  });
});

test('a free place goes to the host with the fewest URLs in progress', () => {
  const queue = new HostQueue(3);
  const entries = ['a1', 'a2', 'a3', 'a4', 'b1', 'b2', 'b3'].map((text) => ({ text, host: text[0] }));
  for (const entry of entries) queue.add(entry);
  const take = () => queue.take()?.text;
  expect([take(), take(), take()]).toEqual(['a1', 'b1', 'a2']);
  queue.finish(entries[4]);
  expect([take(), take(), take(), take()]).toEqual(['b2', 'b3', 'a3', undefined]);
  queue.finish(entries[0]);
  expect([take(), take(), queue.waiting]).toEqual(['a4', undefined, 0]);
});

test('progress gives the rate after the first burst, and the time left with what decides it', () => {
  const batch = { tally: { fetched: 40, failed: 0, earlier: 900 }, left: { urls: 60, exact: true } };
  batch.timeLeft = () => undefined;
  const progress = new Progress(batch);
  expect(progress.read(undefined, 0)).toEqual({ share: 0.94, counts: '940 of 1,000', pace: '', wait: '' });
  Object.assign(batch, { tally: { fetched: 58, failed: 2, earlier: 900 }, left: { urls: 40, exact: true } });
  batch.timeLeft = (urls) => ({ ms: urls * 500, limit: null });
  expect(progress.read(undefined, 10_000)).toMatchObject({
    counts: '960 of 1,000, 2 failed',
    pace: '2/s, 20 s left',
  });
  batch.timeLeft = () => ({ ms: 90_000, limit: 'server' });
  expect(progress.read({ reason: 'server', waitMs: 90_000 }, 10_000)).toMatchObject({
    pace: '2/s, 90 s left by what the server allows',
    wait: 'the server asked for a wait (90 s to go)',
  });
});
