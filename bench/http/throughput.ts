import { printTable, verdict } from '../support/report.js';
import { interleave } from '../support/rounds.js';
import { median, percentile } from '../support/statistics.js';
import type { Burst, Rates } from './client.child.js';
import { Testbed, warmUp, type Client } from './testbed.js';

const CONTENDERS = [
  'plain',
  'plain, with one AsyncLocalStorage',
  'breakwater',
  'breakwater, in a protected method',
  'breakwater, in a protected method, context: false',
  'axios-retry with opossum',
] as const;
type Samples = Record<(typeof CONTENDERS)[number], Rates[]>;

/** Short, so that the turns of one round meet the same machine. */
const TURN: Burst = { requests: 400, concurrency: 32 };
const TURNS = 40;
/** Two processes do not compile the same code alike. */
const FRESH_STARTS = 3;
const TARGET_PERCENT = 95;

async function measure(testbed: Testbed): Promise<Samples> {
  const hosts = await testbed.hosts(1, 0);
  const clients = new Map<string, Client>();
  for (const contender of CONTENDERS) {
    const client = await testbed.client(hosts, { contender });
    await warmUp([client], 10_000);
    clients.set(contender, client);
  }
  return interleave(CONTENDERS, TURNS, (contender) => clients.get(contender)!.burst(TURN));
}

export async function throughput(): Promise<void> {
  const runs: Samples[] = [];
  for (let start = 0; start < FRESH_STARTS; start++) runs.push(await Testbed.run(measure));

  const rows = CONTENDERS.map((contender) => {
    const rates = (name: keyof Samples, by: keyof Rates): number[] =>
      runs.flatMap((run) => run[name].map((sample) => sample[by]));
    // Each turn is set against the plain client's turn of the same round, which met much the same machine.
    const shares = (by: keyof Rates): number[] => {
      const plain = rates('plain', by);
      return rates(contender, by).map((rate, round) => (100 * rate) / plain[round]!);
    };
    const cells = (by: keyof Rates): (string | number)[] => {
      const [low, middle, high] = [25, 50, 75].map((rank) => percentile(shares(by), rank).toFixed(0));
      return [median(rates(contender, by)), contender === 'plain' ? '–' : `${middle}% (${low}–${high})`];
    };
    const met = median(shares('byCpu')) >= TARGET_PERCENT;
    const target = contender === 'breakwater' ? verdict(`≥ ${TARGET_PERCENT}% by CPU`, met) : '–';
    return [contender, ...cells('byClock'), ...cells('byCpu'), target];
  });
  const header = ['Client', 'Requests/s', 'Of plain', 'Requests/CPU s', 'Of plain', 'Target'];
  printTable('A healthy upstream', header, rows);
}
