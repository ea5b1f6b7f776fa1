import { expect } from '@jest/globals';
import type { Provider, Type } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { CircuitBreakerHealthIndicator, ResilienceModule } from 'nestjs-breakwater';
import { Outbox, OutboxModule, type OutboxModuleOptions } from 'nestjs-breakwater/outbox';
import { DurableSaga, SagaModule, Sagas, Step, StepRejectedError } from 'nestjs-breakwater/saga';
import type { DurableSagaOptions, SagaStatus, StepContext, StepOptions } from 'nestjs-breakwater/saga';
import { freshName, NO_POLLING } from '../outbox/harness.js';
import { afterThisTest, CapturedLogs } from '../support/app.js';
import { eventually } from '../support/eventually.js';

export function reject(message = 'declined'): never {
  throw new StepRejectedError(message);
}

type Act = (step: StepContext, input: any) => unknown;

/** A saga class that remembers its calls, and does what the test tells it to. */
export class Script {
  readonly calls: { method: string; input: unknown; step: StepContext }[] = [];
  readonly type: Type;
  does: Record<string, Act> = {};

  /** `methods` are further ones, without `@Step`. `decorators` are by the method's name. */
  constructor(
    steps: Record<string, StepOptions>,
    {
      name = freshName('saga'),
      methods = [] as string[],
      decorators = {} as Record<string, any[]>,
      changes = {} as DurableSagaOptions,
    } = {},
  ) {
    this.type = class Scripted {};
    const { prototype } = this.type;
    const compensations = Object.values(steps).flatMap(({ compensate }) => compensate ?? []);
    for (const method of new Set([...Object.keys(steps), ...compensations, ...methods])) {
      const value = async (input: unknown, step: StepContext) => {
        this.calls.push({ method, input, step });
        return this.does[method]?.(step, input);
      };
      const all = [...(method in steps ? [Step(steps[method])] : []), ...(decorators[method] ?? [])];
      const descriptor = { value, configurable: true, writable: true };
      Object.defineProperty(prototype, method, descriptor);
      Object.defineProperty(prototype, method, Reflect.decorate(all, prototype, method, descriptor));
    }
    DurableSaga(name, changes)(this.type);
  }

  get methods() {
    return this.calls.map(({ method }) => method);
  }

  stepsOf(method: string) {
    return this.calls.filter((call) => call.method === method).map(({ step }) => step);
  }
}

/** An error that only the classifiers of `forRoot` know. */
export class SoldOut extends Error {}

const classifiers = [(error: unknown) => (error instanceof SoldOut ? ('ignored' as const) : undefined)];

/** The caller must close it. */
export async function openReplica(options: OutboxModuleOptions, parts: (Provider | Script)[]) {
  const logs = new CapturedLogs();
  const module = await Test.createTestingModule({
    imports: [
      ResilienceModule.forRoot({ classifiers, toggles: { payments: true } }),
      OutboxModule.forRoot({ ...NO_POLLING, ...options }),
      SagaModule,
    ],
    providers: parts.map((part) => (part instanceof Script ? part.type : part)),
  })
    .setLogger(logs)
    .compile();
  await module.init();

  const [sagas, outbox] = [module.get(Sagas), module.get(Outbox)];
  const { schema = 'breakwater' } = options;
  const sql = async (text: string, parameters?: unknown[]) =>
    (await outbox.transaction((tx) => tx.query<any>(text, parameters))).rows;
  let closing: Promise<void> | undefined;
  const reaches = (id: string, status: SagaStatus) =>
    eventually(async () => {
      const snapshot = await sagas.get(id);
      expect(snapshot).toMatchObject({ status });
      return snapshot;
    });

  return {
    logs,
    sagas,
    outbox,
    reaches,
    get: module.get.bind(module) as typeof module.get,
    close: () => (closing ??= module.close()),
    sql,
    health: async () => (await module.get(CircuitBreakerHealthIndicator).isHealthy('it', { degraded: true })).it as any,
    /** Waits until the saga's only message is a delayed one. */
    waits: (id: string) =>
      eventually(async () =>
        expect(
          await sql(`select from ${schema}.sagas s join ${schema}.scheduled w on w.id = token where s.id = $1`, [id]),
        ).toHaveLength(1),
      ),
    /** To what the sagas have stored, it is as if this much time had passed. Other replicas must have stopped. */
    passTime: (interval: string) =>
      sql(`update ${schema}.sagas set started_at = started_at - interval '${interval}', changed_at = changed_at - interval '${interval}';
        update ${schema}.saga_methods set seen_at = seen_at - interval '${interval}', relay_seen_at = relay_seen_at - interval '${interval}',
          skipped_at = skipped_at - interval '${interval}'`),
    /** Starts a saga, and waits until it has this status. */
    runs: async ({ type }: { type: Type }, status: SagaStatus, input?: unknown) =>
      reaches(await sagas.start(type, input), status),
  };
}

export type Replica = Awaited<ReturnType<typeof openReplica>>;

/** It is closed after the test. */
export async function startReplica(...given: Parameters<typeof openReplica>) {
  const replica = await openReplica(...given);
  afterThisTest(replica.close);
  return replica;
}

export const CHECKOUT = {
  charge: { compensate: 'refund', attempts: 2 },
  reserve: { compensate: 'release', attempts: 2 },
  notify: {},
  ship: { compensate: 'recall', attempts: 2 },
};

/** One application for many cases, since PGlite is slow to start. It has a table `notes (saga, note)`. */
export class SharedApp {
  replica!: Replica;
  readonly parts: (Provider | Script)[] = [];

  /** Call it while the tests are being declared. Each case has a saga of its own. */
  script(steps: Record<string, StepOptions> = CHECKOUT, options?: ConstructorParameters<typeof Script>[1]) {
    const script = new Script(steps, options);
    this.parts.push(script);
    return script;
  }

  async notesOf(saga: string) {
    const rows = await this.replica.sql('select note from notes where saga = $1 order by note', [saga]);
    return rows.map(({ note }) => note);
  }
}

export function note(step: StepContext, text: string) {
  step.commit((tx) => tx.query('insert into notes values ($1, $2)', [step.sagaId, text]));
}

/** A step that ends only by its signal. */
export const untilAborted = ({ signal }: StepContext) =>
  new Promise<never>((_, reject) => signal!.addEventListener('abort', () => reject(new Error('aborted'))));

export const outcomesOf = ({ history }: { history: { step: string; phase: string; outcome: string }[] }) =>
  history.map(({ step, phase, outcome }) => `${phase === 'step' ? '' : 'undo '}${step}: ${outcome}`);
