import { readFileSync, writeFileSync } from 'node:fs';

/** Only one process makes the dry run, and all need its results. */
const FILE = 'dry-run.json';
/** Mutants are numbered in the order of the source, so this many before and after one are the code around it. */
const NEARBY = 40;

/** For each test: its file, its duration, and a 0 or 1 for each mutant, by whether the test reaches it. */
export function saveDryRun(results, tests, { perTest }) {
  const entries = results.map(({ id, timeSpentMs }) => {
    const reached = [];
    for (const mutant of Object.keys(perTest[id] ?? {})) reached[mutant] = 1;
    return { file: tests[id].file, ms: timeSpentMs, reached: Array.from(reached, (bit) => bit ?? 0).join('') };
  });
  writeFileSync(FILE, JSON.stringify(entries));
}

export const loadDryRun = () => JSON.parse(readFileSync(FILE, 'utf8'));

/** Tests of one file that take the same way through the code around a mutant are alike. One of each kind comes first. */
export function likelyKillersFirst(ids, mutantId, dryRun, killers) {
  const seen = new Map();
  const ranked = ids
    .toSorted((a, b) => dryRun[a].ms - dryRun[b].ms)
    .map((id) => {
      const { file, ms, reached } = dryRun[id];
      const way = reached.slice(Math.max(0, mutantId - NEARBY), Number(mutantId) + NEARBY);
      const [inAll, inFile] = [way, file + way].map((kind) => seen.set(kind, (seen.get(kind) ?? 0) + 1).get(kind));
      return { id, rank: (ms * Math.sqrt(inAll * inFile)) / (killers.has(id) ? 20 : 1) };
    });
  return ranked.sort((a, b) => a.rank - b.rank).map(({ id }) => id);
}
