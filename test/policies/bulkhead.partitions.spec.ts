import { beforeEach, describe, expect, it, jest } from '@jest/globals';
import { Logger } from '@nestjs/common';
import type { BulkheadPartition } from '../../lib/policies/bulkhead/bulkhead-partition.js';
import { BulkheadState } from '../../lib/policies/bulkhead/bulkhead-state.js';
import type { BulkheadLimits } from '../../lib/policies/bulkhead/bulkhead.options.js';
import { CallDuration } from '../../lib/policies/bulkhead/call-duration.js';
import { HIGH, LOW, NORMAL, type Rank } from '../../lib/policies/bulkhead/priority.js';
import { afterThisTest } from '../support/app.js';
import { useFakeTime } from '../support/time.js';

beforeEach(useFakeTime);

function bulkhead(limits: Partial<BulkheadLimits> = {}) {
  const usual = { maxConcurrent: 4, minConcurrent: 1, adaptive: false, maxQueue: 0, maxKeys: 10, reclaimAfter: 500 };
  const state = new BulkheadState('db', { ...usual, queueTimeout: undefined, ...limits }, { listeners: undefined });
  return { state, partition: state.of(undefined)! };
}

/** Takes all the slots that the priority can get, and counts them. One call is refused. */
function fill(partition: BulkheadPartition, rank: Rank) {
  let admitted = 0;
  while (partition.tryEnter(rank)) admitted++;
  return admitted;
}

function empty(partition: BulkheadPartition) {
  while (partition.active > 0) partition.leave();
}

/** Leaves one slot in reserve for that priority. */
function overload(partition: BulkheadPartition, rank: Rank) {
  fill(partition, rank);
  empty(partition);
}

const wait = (partition: BulkheadPartition, rank: Rank = NORMAL) =>
  partition.queue({ dueAt: Infinity, duration: new CallDuration(), refusedFor: undefined }, rank);

/** Puts a stand-in with a fixed value in place of the adaptive limit. */
function lower(partition: BulkheadPartition, value: number) {
  const onFull = jest.fn();
  Object.assign(partition, { adaptive: { value, onFull } });
  return onFull;
}

/** Says for each timer that is set from now on whether it keeps the process alive. */
function watchTimers() {
  const spy = jest.spyOn(globalThis, 'setTimeout');
  return () => {
    const timers = spy.mock.results.map(({ value }) => (value as NodeJS.Timeout).hasRef());
    spy.mockRestore();
    return timers;
  };
}

describe('keys', () => {
  it('count as busy until their last call ends', () => {
    const { state } = bulkhead();
    const partition = state.of('a')!;
    partition.tryEnter(NORMAL);
    partition.tryEnter(NORMAL);
    partition.leave();
    expect(state.snapshot()).toMatchObject({ keys: 1, active: 1 });
    partition.leave();
    expect(state.snapshot()).toMatchObject({ keys: 0, active: 0 });
  });

  it('keep their reserve while idle, whatever calls without a priority or a key do', () => {
    const { state } = bulkhead({ maxKeys: 1 });
    overload(state.of('a')!, HIGH);
    overload(state.of('b')!, NORMAL);
    overload(state.of(undefined)!, HIGH);
    expect(fill(state.of('a')!, LOW)).toBe(3);
  });

  it('show the lowest of their limits in the snapshot', () => {
    const { state } = bulkhead({ adaptive: true });
    lower(state.of('a')!, 2);
    lower(state.of('b')!, 3);
    expect(state.snapshot()).toMatchObject({ limit: 2, maxConcurrent: 4, keys: 2 });
  });
});

describe('a reserve', () => {
  it.each([
    ['stays when the limit changes', { maxConcurrent: 6 }, 5],
    ['ends when a queue is added', { maxQueue: 1 }, 4],
  ])('%s', (_, change, slots) => {
    const { state, partition } = bulkhead();
    overload(partition, HIGH);
    state.configure({ ...state.limits, ...change });
    expect(fill(partition, LOW)).toBe(slots);
  });

  it('does not shrink while all slots are in use', () => {
    const { partition } = bulkhead();
    for (let bursts = 0; bursts < 3; bursts++) {
      fill(partition, HIGH);
      partition.leave();
    }
    for (let periods = 0; periods < 2; periods++) {
      fill(partition, HIGH);
      jest.advanceTimersByTime(10_000);
    }
    fill(partition, HIGH);
    empty(partition);
    expect(fill(partition, LOW)).toBe(1);
  });
});

describe('a lowered limit', () => {
  it.each([
    [2, 4],
    [3, 5],
  ])('of %i admits %i calls of high priority, if maxConcurrent is 5', (limit, admitted) => {
    const { partition } = bulkhead({ adaptive: true, maxConcurrent: 5 });
    lower(partition, limit);
    expect(fill(partition, HIGH)).toBe(admitted);
  });

  it('is logged only when it leaves maxConcurrent, and once in ten seconds', () => {
    const warn = jest.spyOn(Logger.prototype, 'warn').mockImplementation(() => {});
    afterThisTest(() => warn.mockRestore());
    const { partition } = bulkhead({ adaptive: true });
    partition.onLimitChange(1, 2);
    partition.onLimitChange(3, 4);
    partition.onLimitChange(2, 4);
    expect(warn.mock.calls).toEqual([
      ['"db" looks overloaded, so the bulkhead has lowered its limit to 3 calls at once'],
    ]);
  });
});

describe('the check for a stalled queue', () => {
  function stalled() {
    const { state, partition } = bulkhead({ adaptive: true, maxQueue: 2 });
    partition.tryEnter(NORMAL);
    return { state, partition, onFull: lower(partition, 1) };
  }

  it('runs once a second, and only while calls wait', () => {
    const { partition, onFull } = stalled();
    const waiters = [wait(partition)!, wait(partition)!];
    jest.advanceTimersByTime(2000);
    waiters.forEach((waiter) => waiter.leave());
    jest.advanceTimersByTime(1000);
    expect([onFull.mock.calls.length, jest.getTimerCount()]).toEqual([2, 0]);
  });

  it('does not keep the process alive', () => {
    const timers = watchTimers();
    wait(stalled().partition);
    expect(timers()).toEqual([false]);
  });

  it('ends when the limit is no longer adaptive', () => {
    const { state, partition } = stalled();
    wait(partition);
    state.configure({ ...state.limits, adaptive: false, maxConcurrent: 1 });
    jest.advanceTimersByTime(1000);
    expect([partition.queued, jest.getTimerCount()]).toEqual([1, 0]);
  });
});

it.each([true, false])('keeps the process alive to reclaim a slot only if a call waits (%s)', (waits) => {
  const { partition } = bulkhead({ maxQueue: 1 });
  fill(partition, NORMAL);
  if (waits) wait(partition);
  const timers = watchTimers();
  partition.reclaimLater(() => partition.leave());
  expect(timers()).toEqual([waits]);
});

it('lets no call take the place of a waiting one after the queue is turned off', () => {
  const { state, partition } = bulkhead({ maxQueue: 1 });
  fill(partition, NORMAL);
  const waiter = wait(partition, LOW)!;
  state.configure({ ...state.limits, maxQueue: 0 });
  expect(wait(partition, HIGH)).toBeUndefined();
  partition.leave();
  expect(waiter.served).toBe(true);
});

it('keeps its slots and has no queue after it is closed', () => {
  const { state } = bulkhead({ maxQueue: 1 });
  state.close();
  expect(state.snapshot()).toEqual({
    name: 'db',
    maxConcurrent: 4,
    limit: 4,
    maxQueue: 0,
    active: 0,
    queued: 0,
    keys: 0,
  });
});
