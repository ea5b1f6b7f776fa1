import { expect, it } from '@jest/globals';
import { HttpException } from '@nestjs/common';
import {
  CircuitBreaker,
  CircuitBreakerRegistry,
  Fallback,
  FeatureToggle,
  FeatureToggles,
  Retry,
  Signal,
  Timeout,
  UsePolicy,
} from 'nestjs-breakwater';
import { DurableSaga, Step, StepRejectedError, type StepContext } from 'nestjs-breakwater/saga';
import { defer, map, timer, type Observable } from 'rxjs';
import { fail, gate, never } from '../../outbox/harness.js';
import { eventually } from '../../support/eventually.js';
import { note, outcomesOf, reject, untilAborted, type SharedApp } from '../harness.js';

const RETRY = { attempts: 3, backoff: 1 };

export function decoratorSuite(app: SharedApp) {
  const chargeUnder = (...charge: unknown[]) =>
    app.script({ charge: { compensate: 'refund', attempts: 1 } }, { decorators: { charge } });
  const breaker = (name: string) => app.replica.get(CircuitBreakerRegistry).get(name);

  const retried = chargeUnder(Retry(RETRY));
  it('retry within one attempt, and only the writes of the last try count', async () => {
    retried.does.charge = (step) => (note(step, `try ${retried.calls.length}`), retried.calls.length < 3 && fail());

    const { id } = await app.replica.runs(retried, 'completed');

    expect(await app.notesOf(id)).toEqual(['try 3']);
    expect(new Set(retried.calls.map(({ step }) => `${step.attempt} ${step.idempotencyKey}`)).size).toBe(1);
  });

  const slow = chargeUnder(Retry(RETRY), Timeout({ attempt: 200 }));
  it('time a try out, whose writes do not count though it ends later', async () => {
    const { open, opened } = gate();
    let first!: Promise<void>;
    slow.does.charge = (step) => {
      if (slow.calls.length === 1) return (first = opened.then(() => note(step, 'late')));
      note(step, 'in time');
      open();
      return first;
    };

    expect(await app.notesOf((await app.replica.runs(slow, 'completed')).id)).toEqual(['in time']);
  });

  class Race {
    intercept(_call: unknown, next: () => Promise<unknown>) {
      return Promise.any([next(), next()]);
    }
  }
  app.parts.push(Race);
  const raced = chargeUnder(UsePolicy(Race));
  it('commit the writes of the try whose result is stored, when two end together', async () => {
    raced.does.charge = (step) => (note(step, `try ${raced.calls.length}`), `try ${raced.calls.length}`);

    const { id, results } = await app.replica.runs(raced, 'completed');

    expect([results, await app.notesOf(id)]).toEqual([{ charge: 'try 1' }, ['try 1']]);
  });

  const standIn = (_error: unknown, _input: unknown, step: StepContext) => (note(step, 'fallback'), 'stand-in');
  const replaced = chargeUnder(Fallback(standIn));
  it("give a fallback's result and writes in place of the step's", async () => {
    replaced.does.charge = (step) => (note(step, 'step'), fail());

    const { id, results } = await app.replica.runs(replaced, 'completed');

    expect(results).toEqual({ charge: 'stand-in' });
    expect(await app.notesOf(id)).toEqual(['fallback']);
  });

  const hidden = app.script(
    { charge: { compensate: 'refund' }, pack: {}, ship: {} },
    {
      decorators: { charge: [Fallback(standIn)], refund: [Fallback(standIn)], pack: [Retry(RETRY), Fallback(standIn)] },
    },
  );
  it('keep the error that a fallback answered for in the history and the log', async () => {
    hidden.does = {
      charge: () => fail('no card'),
      pack: () => hidden.stepsOf('pack').length === 1 && fail(),
      ship: () => reject(),
      refund: () => fail('no refund'),
    };

    const { history } = await app.replica.runs(hidden, 'compensated');

    expect(history.map(({ outcome, error }) => [outcome, error])).toEqual([
      ['done', expect.stringMatching(/fallback.*no card/)],
      ['done', undefined],
      ['rejected', expect.stringContaining('declined')],
      ['done', expect.stringMatching(/fallback.*no refund/)],
    ]);
    expect(app.replica.logs.texts('warn')).toContainEqual(expect.stringMatching(/fallback.*refund.*no refund/));
  });

  const skipping = () => [FeatureToggle('payments', { whenOff: 'skip' }), Fallback(standIn)];
  const toggled = app.script(
    { charge: { compensate: 'refund', attempts: 1 }, ship: {} },
    { decorators: { charge: skipping(), refund: skipping() } },
  );
  it('hold a step and a compensation back while a toggle would skip them', async () => {
    const { sagas, reaches } = app.replica;
    const toggles = app.replica.get(FeatureToggles);
    toggled.does.ship = () => (toggles.set('payments', false), reject());
    toggles.set('payments', false);
    const id = await sagas.start(toggled.type, null);

    for (const [status, methods] of [
      ['running', []],
      ['compensating', ['charge', 'ship']],
    ] as const) {
      await eventually(async () =>
        expect(await sagas.get(id)).toMatchObject({ status, lastError: expect.stringContaining('payments') }),
      );
      expect(toggled.methods).toEqual(methods);
      toggles.clear('payments');
    }

    await reaches(id, 'compensated');
    expect(toggled.methods).toEqual(['charge', 'ship', 'refund']);
  });

  const declined = chargeUnder(
    Retry(RETRY),
    Fallback(standIn),
    CircuitBreaker({ name: 'cards', consecutiveFailures: 1 }),
  );
  it('neither retry, replace nor count a rejection', async () => {
    declined.does.charge = () => reject();

    await app.replica.runs(declined, 'compensated');

    expect(declined.methods).toEqual(['charge']);
    expect(breaker('cards').state).toBe('closed');
  });

  const unsure = chargeUnder(Retry(RETRY));
  it('have a step undone that was rejected after a try that may have acted', async () => {
    unsure.does.charge = () => (unsure.calls.length === 1 ? fail() : reject());

    await app.replica.runs(unsure, 'compensated');

    expect(unsure.methods).toEqual(['charge', 'charge', 'refund']);
  });

  const picky = chargeUnder(Retry({ ...RETRY, ignore: [RangeError] }));
  it('say which errors are ignored, and so reject', async () => {
    picky.does.charge = () => Promise.reject(new RangeError('too much'));

    expect(outcomesOf(await app.replica.runs(picky, 'compensated'))).toEqual(['charge: rejected']);
  });

  // The errors of the policies are HttpExceptions too.
  const ignore = [HttpException];

  const silent = chargeUnder(Timeout(20), Retry({ attempts: 1, ignore }));
  it('have a step undone that timed out, whatever they ignore', async () => {
    silent.does.charge = never;

    expect(outcomesOf(await app.replica.runs(silent, 'compensated'))).toEqual(['charge: failed', 'undo charge: done']);
  });

  const listening = chargeUnder(Timeout(20));
  it('abort step.signal at a timeout', async () => {
    listening.does.charge = untilAborted;

    await app.replica.runs(listening, 'compensated');

    expect(listening.calls.map(({ step }) => step.signal!.aborted)).toEqual([true, false]);
  });

  const reworded = chargeUnder(Fallback({ error: () => new StepRejectedError('no answer') }));
  it('have a step undone whose failure a fallback turned into a rejection', async () => {
    reworded.does.charge = () => fail();

    expect(outcomesOf(await app.replica.runs(reworded, 'compensated'))).toEqual([
      'charge: rejected',
      'undo charge: done',
    ]);
  });

  const failsOn500 = () => Retry({ attempts: 1, failOn: (status) => status === 500 });
  const answered = app.script(
    { charge: { compensate: 'refund', attempts: 2 } },
    { decorators: { charge: [failsOn500()], refund: [failsOn500()] } },
  );
  it('fail a step, or a compensation, whose result matches failOn', async () => {
    answered.does.charge = answered.does.refund = (step) => (note(step, 'failed'), 500);

    const { id, error } = await app.replica.runs(answered, 'stuck');

    expect(answered.methods).toEqual(['charge', 'charge', 'refund', 'refund']);
    expect([error, await app.notesOf(id)]).toEqual([expect.stringContaining('matched failOn'), []]);
  });

  const covered = chargeUnder(failsOn500(), Fallback(standIn));
  it('drop the writes of a try whose result matches failOn', async () => {
    covered.does.charge = (step) => (note(step, 'step'), 500);

    expect(await app.notesOf((await app.replica.runs(covered, 'completed')).id)).toEqual(['fallback']);
  });

  const refused = chargeUnder(CircuitBreaker({ name: 'bank', recoveryTimeout: 50, ignore }));
  it('hold a step back while its circuit is open, at no cost in attempts', async () => {
    const { sagas, sql, reaches } = app.replica;
    breaker('bank').setMode('forced-open');
    const id = await sagas.start(refused.type, null);
    const waiting = "select from breakwater.deliveries where status = 'pending' and last_error like '%bank%'";
    await eventually(async () => expect(await sql(waiting)).toHaveLength(1));
    expect(refused.calls).toEqual([]);

    breaker('bank').setMode('auto');
    breaker('bank').reset();

    await reaches(id, 'completed');
    expect(refused.stepsOf('charge')).toMatchObject([{ attempt: 1 }]);
  });

  @DurableSaga('written-out')
  class WrittenOut {
    tries = 0;

    @Retry(RETRY)
    @Step()
    stream(_input: unknown, step: StepContext): Observable<number> {
      note(step, `try ${++this.tries}`);
      return defer(() => (this.tries === 1 ? fail() : timer(1))).pipe(map(() => this.tries));
    }

    @Step()
    @Timeout('1m')
    async signal(_input: unknown, _step: StepContext, @Signal() signal?: AbortSignal) {
      return signal?.aborted;
    }

    @Step()
    synchronous() {
      return 'now';
    }
  }
  app.parts.push(WrittenOut);
  it('stand above or below @Step, on an Observable, and with a signal', async () => {
    const { id, results } = await app.replica.runs({ type: WrittenOut }, 'completed');

    expect(results).toEqual({ stream: 2, signal: false, synchronous: 'now' });
    expect(await app.notesOf(id)).toEqual(['try 2']);
  });
}
