// Writes prices.tsv from the npm package @pydantic/genai-prices.
// Run it with `go generate ./price`; it needs Node.js and npm.
//
// A line is: provider, names, rows (JSON). A name that ends in * also stands
// for its previews and revisions; see versionSuffix in names.go.
import { execSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import assert from 'node:assert';

const pkg = '@pydantic/genai-prices';
const version = '0.1.13';

const rateNames = {
  input_mtok: 'input',
  output_mtok: 'output',
  cache_read_mtok: 'cache_read',
  cache_write_mtok: 'cache_write',
  cache_write_1h_mtok: 'cache_write_1h',
  input_audio_mtok: 'input_audio',
  output_audio_mtok: 'output_audio',
  web_searches_kcount: 'web_search',
  requests_kcount: 'request',
};
// Output that has a rate of its own, which a price.Call cannot count.
const uncounted = /^output_(image|video|reasoning|citation)_mtok$/;

// The source matches loosely, so that "gemini-1.5-flash" would also price
// "gemini-1.5-flash-8b". Each matcher is narrowed to the name it is built on.
function names(match) {
  if (match.or) return match.or.flatMap(names);
  // The second half of each "and" is a lookahead that rules out a neighbour.
  if (match.and) return names(match.and[0]);
  if (match.equals ?? match.ends_with) return [match.equals ?? match.ends_with];
  if (match.regex) {
    const [, literal, open] = /^\^(.*?)(?:(?:-|\[-@\])\\d\{.*\$|\$|(-\\d))$/.exec(match.regex);
    assert(!/[(|*+?]/.test(literal), `unknown kind of pattern: ${match.regex}`);
    return [literal.replaceAll('\\', '') + (open ? '*' : '')];
  }
  // Some prefixes stop in the middle of a date or a revision.
  const stem = (match.starts_with ?? match.contains).replace(/(-20\d\d-?|[-@]|(?<=flash|gpt-4)-0)$/, '');
  return [stem + '*'];
}

// One row for each long-context threshold.
function rows(prices, when) {
  const starts = Object.values(prices).flatMap((p) => p.tiers?.map((t) => t.start) ?? []);
  return [...new Set([0, ...starts])].sort((a, b) => a - b).map((above) => {
    const row = { ...when, above: above || undefined };
    for (const [key, p] of Object.entries(prices)) {
      if (uncounted.test(key)) row.partial = true;
      if (rateNames[key]) row[rateNames[key]] = p.tiers ? (p.tiers.findLast((t) => t.start <= above)?.price ?? p.base) : p;
    }
    return row;
  });
}

function condition(c) {
  if (!c) return {};
  if (c.type === 'start_date') return { from: Date.parse(c.start_date) / 1000 };
  const second = (t) => Date.parse(`1970-01-01T${t}`) / 1000;
  assert(second(c.start_time) < second(c.end_time), 'a window crosses midnight');
  return { daily: [second(c.start_time), second(c.end_time)] };
}

function modelRows(model) {
  const periods = Array.isArray(model.prices) ? model.prices : [{ prices: model.prices }];
  assert(!periods[0].constraint, `${model.id} has no first price`);
  // No rates means free, included in a plan or unknown. Only the first is $0.
  if (!periods.every((p) => 'input_mtok' in p.prices)) return model.id.endsWith(':free') ? [{}] : [];
  const out = periods.flatMap((p) => rows(p.prices, condition(p.constraint)));
  for (const variant of (model.price_variants ?? []).toReversed()) {
    const tier = variant.when.service_tier ?? variant.when.processing;
    if (!tier || tier === 'default') continue;
    const since = condition(variant.constraint);
    assert(!since.daily, `${model.id} has a tier with daily hours`);
    for (const p of periods) {
      const when = condition(p.constraint);
      const from = Math.max(when.from ?? 0, since.from ?? 0) || undefined;
      out.push(...rows({ ...p.prices, ...variant.prices }, { ...when, tier, from }));
    }
  }
  return out;
}

const dir = mkdtempSync(join(tmpdir(), 'prices-'));
try {
  const npm = (args) => execSync(`npm ${args}`, { cwd: dir, encoding: 'utf8' });
  npm(`install --ignore-scripts --prefix . ${pkg}@${version}`);
  const date = JSON.parse(npm(`view ${pkg}@${version} time --json`))[version].slice(0, 10);
  const providers = await createRequire(join(dir, 'x'))(pkg).waitForUpdate();

  const lines = [];
  for (const provider of providers) {
    for (const model of provider.models) {
      const all = new Set(names(model.match).map((n) => n.toLowerCase()));
      // A "contains" may hold only the end of the model's real name.
      const id = model.id.toLowerCase();
      if ([...all].some((n) => id.endsWith('-' + n.replace('*', '')))) all.add(id);
      const list = [...all].filter((n) => !all.has(n + '*'));
      assert(!list.some((n) => /[\t,]/.test(n)), `${model.id} has a separator in its name`);
      const r = modelRows(model);
      if (r.length) lines.push([provider.id, list.join(','), JSON.stringify(r)].join('\t'));
    }
  }
  const fallbacks = providers.filter((p) => p.fallback_model_providers)
    .map((p) => `\tcase "${p.id}":\n\t\treturn []string{${p.fallback_model_providers.map((f) => `"${f}"`).join(', ')}}\n`);
  writeFileSync(new URL('prices.tsv', import.meta.url), lines.join('\n') + '\n');
  writeFileSync(new URL('source.go', import.meta.url), `// Code generated by generate.mjs; DO NOT EDIT.

package price

// Where the built-in prices come from, and the day they were published.
const (
\tSource = "${pkg} ${version}"
\tDate   = "${date}"
)

// resells lists the makers whose models a provider sells at their list price.
func resells(provider string) []string {
\tswitch provider {
${fallbacks.join('')}\t}
\treturn nil
}
`);
} finally {
  rmSync(dir, { recursive: true });
}
