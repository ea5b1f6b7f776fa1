import { writeFile } from 'node:fs/promises';
import { install } from '@sinonjs/fake-timers';
import { printTable, verdict } from '../support/report.js';
import { median } from '../support/statistics.js';
import { drawChart, type Bar } from './chart.js';
import { cockatiel, opossum, ours, type Contender } from './contenders.js';
import { SCENES, type Service } from './scenes.js';
import { seededRandom, simulate, type Result, type Scene } from './simulation.js';

type SceneName = keyof typeof SCENES;

const CHART_FILE = 'docs/images/overload.svg';

const adaptive = ours({ adaptive: true });
const NAMES = Object.keys(SCENES) as SceneName[];
const percent = (share: number): string => `${Math.round(100 * Math.min(share, 1))}%`;

function passes(name: SceneName, { goodput, p99 }: Result): boolean {
  if (name === 'three times its capacity' || name === 'capacity falls to an eighth')
    return goodput >= 0.9 && p99 <= 2.5;
  return goodput >= (name === 'latency varies widely' ? 0.98 : 0.95);
}

export async function run(scene: Scene, contender: Contender, seed: number, replicas: number = 1): Promise<Result> {
  const { medianMs, sigma } = { ...scene.start, ...scene.change };
  // About six times the p99 of a healthy answer.
  const timeoutMs = Math.round(6 * medianMs * Math.exp(2.326 * sigma));
  const clock = install({
    now: seed * 777,
    toFake: ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'setImmediate', 'Date', 'performance'],
  });
  Math.random = seededRandom(seed + 1000);
  const clients = await Promise.all(Array.from({ length: replicas }, () => contender(timeoutMs)));
  return simulate(scene, clients, seed, (ms) => clock.tick(ms)).finally(() => clock.uninstall());
}

async function measure(name: SceneName, contender: Contender): Promise<Bar> {
  const results: Result[] = [];
  for (const seed of [1, 2, 3]) {
    results.push(await run(SCENES[name]({ workers: 10, medianMs: 50, sigma: 0.5 }), contender, seed));
  }
  if (contender === adaptive)
    verdict(
      name,
      results.every((result) => passes(name, result)),
    );
  const goodput = median(results.map(({ goodput }) => goodput));
  const p99 = median(results.map(({ p99 }) => p99));
  return { share: goodput, label: goodput < 0.005 ? '0%' : `${percent(goodput)}, ${p99.toFixed(1)}×` };
}

export async function compare(): Promise<void> {
  const contenders = {
    'Adaptive bulkhead': adaptive,
    'Fixed bulkhead of 10': ours({ maxConcurrent: 10 }),
    'Fixed bulkhead of 40': ours({ maxConcurrent: 40 }),
    'Fixed bulkhead of 200': ours({ maxConcurrent: 200 }),
    'No bulkhead': ours(false),
    'cockatiel, no bulkhead': cockatiel,
    'opossum, no bulkhead': opossum,
  };
  const rows = [];
  for (const [name, contender] of Object.entries(contenders)) {
    const bars = [];
    for (const scene of NAMES) bars.push(await measure(scene, contender));
    rows.push({ name, bars });
  }
  const title = 'Goodput, and the p99 as a multiple of the p99 without load';
  const cells = rows.map(({ name, bars }) => [name, ...bars.map(({ label }) => label)]);
  printTable(title, ['Contender', ...NAMES], cells);
  await writeFile(CHART_FILE, drawChart({ title, columns: NAMES, rows }));
}

/** Other rates, latencies and numbers of replicas. */
export async function sweep(): Promise<void> {
  const services: Service[] = [10, 24].flatMap((workers) =>
    [25, 80, 200].flatMap((medianMs) => [0.15, 0.4, 0.7].map((sigma) => ({ workers, medianMs, sigma }))),
  );
  const rows = [];
  let seed = 10;
  for (const name of NAMES) {
    const row: string[] = [name];
    for (const replicas of [1, 4]) {
      const results = [];
      for (const service of services) {
        const result = await run(SCENES[name](service), adaptive, seed++, replicas);
        if (!passes(name, result)) console.log(`Missed: ${name}`, JSON.stringify({ replicas, ...service, ...result }));
        results.push(result);
      }
      const goodputs = results.map(({ goodput }) => goodput);
      const p99s = results.map(({ p99 }) => p99);
      row.push(`${percent(median(goodputs))} (${percent(Math.min(...goodputs))})`);
      row.push(`${median(p99s).toFixed(1)} (${Math.max(...p99s).toFixed(1)})`);
    }
    rows.push(row);
  }
  const header = ['Scene', 'Goodput, 1 replica', 'p99', 'Goodput, 4 replicas', 'p99'];
  printTable(`The median, and the worst, of ${services.length} dependencies`, header, rows);
}
