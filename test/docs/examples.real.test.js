import { existsSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { expect, test } from 'vitest';
import { codeBlocks, docPages, headings, prose, readPage } from '../support/docs.js';
import { ROOT, start } from '../support/processes.js';
import { tempDir } from '../support/temp.js';

const pages = docPages().map((page) => [page, readPage(page)]);
const fenced = (code) => `\`\`\`ts\n${code}\n\`\`\`\n`;

/** Type-checks each block as a module of a user's project. Returns tsc's errors as `page:line: text`. */
async function typeErrors(markdownByPage) {
  const project = tempDir();
  const dir = join(project, 'examples');
  // Node and tsc look for a package in the node_modules of each parent: here for paceline, above for the rest.
  mkdirSync(join(dir, 'node_modules'), { recursive: true });
  symlinkSync(ROOT, join(dir, 'node_modules/paceline'), 'junction');
  symlinkSync(join(ROOT, 'node_modules'), join(project, 'node_modules'), 'junction');
  const blocks = markdownByPage.flatMap(([page, markdown]) =>
    codeBlocks(markdown)
      .filter(({ lang }) => lang === 'ts' || lang === 'typescript')
      .map((block) => ({ page, ...block })),
  );
  for (const [index, { code }] of blocks.entries()) writeFileSync(join(dir, `${index}.mts`), code);
  const compilerOptions = {
    target: 'es2023',
    module: 'nodenext',
    lib: ['esnext'],
    types: ['node'],
    strict: true,
    noEmit: true,
    skipLibCheck: true,
  };
  writeFileSync(join(dir, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
  const tsc = join(ROOT, 'node_modules/typescript/bin/tsc');
  const { stdout, stderr } = await start(process.execPath, [tsc, '--pretty', 'false'], { cwd: dir }).exited;
  const located = (stdout + stderr).replace(/^(\d+)\.mts\((\d+),\d+\)/gm, (_all, index, line) => {
    return `${blocks[index].page}:${blocks[index].line + Number(line)}`;
  });
  return located.split(/\n(?! )/).filter(Boolean);
}

/** The anchors that GitHub gives a page's headings. */
function anchors(markdown) {
  const seen = new Map();
  return headings(markdown).map((heading) => {
    const slug = heading
      .replace(/\[(.*?)\]\(.*?\)/g, '$1')
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-');
    const earlier = seen.get(slug) ?? 0;
    seen.set(slug, earlier + 1);
    return earlier === 0 ? slug : `${slug}-${earlier}`;
  });
}

function brokenLinks(page, markdown) {
  const text = prose(markdown).replace(/`[^`\n]*`/g, '');
  return [...text.matchAll(/\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]: +(\S+)/gm)]
    .map((match) => match[1] ?? match[2])
    .filter((link) => !URL.canParse(link))
    .filter((link) => {
      const [path, anchor] = link.split('#').map(decodeURIComponent);
      const target = path === '' ? page : posix.join(posix.dirname(page), path);
      if (!existsSync(join(ROOT, target))) return true;
      if (anchor === undefined || !target.endsWith('.md')) return false;
      return !anchors(path === '' ? markdown : readPage(target)).includes(anchor);
    });
}

test('every TypeScript example type-checks against the built package', async () => {
  // The control shares the run: it proves that paceline's types are found, and that blocks share no scope.
  const control = [
    fenced("import { llm } from 'paceline/llm';\nconst options = llm({ charge: 'free' });"),
    fenced('console.log(options);'),
  ].join('\n');
  expect(await typeErrors([...pages, ['control.md', control]])).toEqual([
    expect.stringMatching(/^control\.md:3: error .*"free"/),
    expect.stringMatching(/^control\.md:7: error .*'options'/),
  ]);
});

test.each(pages)('the relative links of %s resolve', (page, markdown) => {
  expect(brokenLinks(page, markdown)).toEqual([]);
});

test('the link check finds missing pages and anchors', () => {
  const markdown = [
    '## `run(fn)`, twice',
    '## `run(fn)`, twice',
    '[a](clients.md#openai) [b](#runfn-twice-1) [c](../LICENSE) [d](https://example.com/x) `[e](code.md)`',
    '[f](gone.md) [g](clients.md#gone) [h](#runfn-twice-2)',
    '[i]: ../gone.md',
    fenced('calls[0](argument);'),
  ].join('\n');
  expect(brokenLinks('docs/llm.md', markdown)).toEqual([
    'gone.md',
    'clients.md#gone',
    '#runfn-twice-2',
    '../gone.md',
  ]);
});
