// Loads each entry point that it is given with `require` and with `import`, and prints how they compare.
async function compare(entry) {
  const required = require(entry);
  const imported = await import(entry);
  const names = Object.keys(imported);
  return [entry, { names, different: names.filter((name) => required[name] !== imported[name]) }];
}

Promise.all(process.argv.slice(2).map(compare)).then((all) =>
  console.log(JSON.stringify(Object.fromEntries(all))),
);
