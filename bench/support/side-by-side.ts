import { answer, reply, startChild, type Child } from './child.js';
import { interleave } from './rounds.js';
import { mean, median } from './statistics.js';

/** A process that waits for its turn would look idle to V8, which then shrinks its heap and may drop compiled code. */
export const NODE_FLAGS = ['--no-memory-reducer'];

/** Takes one short measurement. */
export type Meter = () => Promise<number>;

/** One figure for each entrant that could take part. */
export type Round<Name extends string> = ReadonlyMap<Name, number>;

/** In a child: offers its meter, or none if it cannot take part. */
export function offer(meter: Meter | undefined): void {
  if (meter) answer(meter);
  reply(meter !== undefined);
}

/**
 * Each round starts a new process for every entrant, since the compiler's choices differ from one start to the next.
 * They then take turns in short slices, since a shared machine's speed changes from one second to the next.
 */
export async function sideBySide<Name extends string>(
  module: URL,
  inputs: ReadonlyMap<Name, unknown>,
  { rounds, slices = 10 }: { rounds: number; slices?: number },
): Promise<Round<Name>[]> {
  const results: Round<Name>[] = [];
  while (results.length < rounds) {
    const children = new Map<Name, Child<boolean>>();
    for (const [name, input] of inputs) children.set(name, await startChild(module, input, NODE_FLAGS));
    const names = [...children].filter(([, child]) => child.reply).map(([name]) => name);
    const samples = await interleave(names, slices, (name) => children.get(name)!.ask<number>('measure'));
    await Promise.all([...children.values()].map((child) => child.stop()));
    results.push(new Map(names.map((name) => [name, mean(samples[name])])));
  }
  return results;
}

export function medianOf<Name extends string>(rounds: readonly Round<Name>[], name: Name): number | undefined {
  return rounds[0]?.has(name) ? median(rounds.map((round) => round.get(name)!)) : undefined;
}
