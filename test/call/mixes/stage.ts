import { Test } from '@nestjs/testing';
import {
  CircuitBreakerRegistry,
  FeatureToggles,
  ResilienceEvents,
  ResilienceModule,
  ResilienceService,
  Signal,
} from 'nestjs-breakwater';
import { Observable } from 'rxjs';
import { prometheus } from '../../metrics/exporters.js';
import { CapturedLogs, type RootOptions } from '../../support/app.js';
import { httpError } from '../../support/protect.js';
import { Clock } from './clock.js';
import { customPolicy, decoratorsOf } from './decorators.js';
import type { Answer, Mix, PlannedCall, Scene } from './scenes.js';

type Request = Pick<PlannedCall, 'key' | 'priority'> & { nests: boolean };
type Reading = Partial<Pick<PlannedCall, 'pauseMs' | 'leaves'>>;

/** One protected method, and what was seen of it from outside. */
export class Method {
  /** Calls whose signal was not aborted before they began. */
  calls = 0;
  attempts = 0;
  policyRuns = 0;
  instance: any;

  constructor(
    readonly name: string,
    readonly mix: Mix,
  ) {}
}

/** Leaves out what the product rejects at startup, what waits for ever by the user's own choice, and what cannot be counted. */
function workable(mix: Mix, callsItself: boolean): Mix {
  const background = mix.kind === 'promise' ? mix.background : undefined;
  return {
    ...mix,
    background,
    declaresKind: mix.declaresKind || mix.kind === 'promise-of-stream' || background !== undefined,
    // The trial that shows a stream's kind also runs the policy, and is rightly not charged.
    metered: mix.metered && (mix.declaresKind || mix.custom?.around !== 'attempt'),
    bulkhead: mix.bulkhead && { ...mix.bulkhead, ...(callsItself && { queueTimeout: 90 }) },
  };
}

/** An application that plays one scene, with its callers and its dependency. */
export class Stage {
  readonly logs = new CapturedLogs();
  readonly events: any[] = [];
  /** How and when each call ended. */
  readonly endings: unknown[] = [];
  readonly metrics = prometheus();
  readonly signals = new Set<AbortSignal>();
  readonly outer: Method;
  readonly inner: Method | undefined;
  /** What has begun and not ended, outside the product. */
  readonly open = { calls: 0, work: 0, waits: 0 };
  clock!: Clock;
  answers: Answer[];
  private module: any;
  private answered = 0;

  constructor(
    readonly scene: Scene,
    private readonly options: RootOptions = {},
  ) {
    const { outer, nested } = scene;
    this.outer = new Method('Outer', workable(outer, nested !== undefined && !nested.inner));
    this.inner = nested && (nested.inner ? new Method('Inner', workable(nested.inner, false)) : this.outer);
    this.answers = scene.answers;
  }

  get methods() {
    return [...new Set([this.outer, this.inner ?? this.outer])];
  }

  get toggles(): FeatureToggles {
    return this.module.get(FeatureToggles);
  }

  async start() {
    const { context, observed, asksProvider } = this.scene;
    const toggleProvider = { getBooleanDetails: async () => ({ value: true }) };
    const options = { ...this.options, context, toggles: { feature: true }, ...(asksProvider && { toggleProvider }) };
    const imports = [ResilienceModule.forRoot(options), ...(observed ? [this.metrics.module()] : [])];
    const providers = this.methods.flatMap((method) => this.providersOf(method));
    this.module = await Test.createTestingModule({ imports, providers }).setLogger(this.logs).compile();
    await this.module.init();
    for (const method of this.methods) method.instance = this.module.get(method.name);
    if (observed) this.module.get(ResilienceEvents).events$.subscribe((event) => this.events.push(event));
    this.clock = new Clock();
  }

  async stop() {
    this.clock?.restore();
    await this.module?.close();
  }

  /** Makes the calls of the scene. Returns when all has ended, or after a minute. */
  async play() {
    for (const [index, planned] of this.scene.calls.entries()) {
      if (planned.afterMs > 0) await this.clock.advance(planned.afterMs);
      this.operate(planned.operator);
      const { key, priority } = planned;
      void this.call(this.outer, { key, priority, nests: true }, this.signalFor(planned), planned)
        .catch((error) => String(error))
        .then((outcome) => (this.endings[index] = { outcome, at: this.clock.now }));
    }
    await this.clock.advance(60_000, () => this.isQuiet);
  }

  private get isQuiet() {
    // Nobody waits for work in the background, so only a timer shows that it is waiting in a policy.
    const mayWait = this.methods.some(({ mix }) => mix.background) && this.clock.keepingAlive.length > 0;
    return !mayWait && Object.values(this.open).every((count) => count === 0);
  }

  /** Calls a method and reads its answer to the end. */
  async call(method: Method, request: Request, signal?: AbortSignal, reading: Reading = {}) {
    const { kind, injectsSignal, background } = method.mix;
    if (!(signal?.aborted && injectsSignal && !background)) method.calls++;
    this.open.calls++;
    try {
      const answer = method.instance.run(request, signal);
      if (kind === 'promise') return await answer;
      if (kind === 'observable') await this.subscribe(answer, reading);
      else await this.iterate(kind === 'async-iterable' ? answer : await answer, reading);
    } finally {
      this.open.calls--;
    }
  }

  private subscribe(answer: Observable<unknown>, { leaves }: Reading) {
    return new Promise<void>((resolve, reject) => {
      let leave!: () => void;
      new Observable((subscriber) => {
        leave = () => subscriber.complete();
        answer.subscribe(subscriber);
      }).subscribe({ next: () => leaves === 'at the first item' && leave(), complete: resolve, error: reject });
      if (typeof leaves === 'number') void this.sleep(leaves).then(leave);
    });
  }

  private async iterate(answer: AsyncIterable<unknown>, { leaves, pauseMs }: Reading) {
    const iterator = answer[Symbol.asyncIterator]();
    if (typeof leaves === 'number') void this.sleep(leaves).then(() => iterator.return!());
    while (!(await iterator.next()).done) {
      if (leaves === 'at the first item') await iterator.return!();
      else if (pauseMs) await this.sleep(pauseMs);
    }
  }

  private operate(action: PlannedCall['operator']) {
    const breakers = this.module.get(CircuitBreakerRegistry).list();
    if (action === 'toggles') this.toggles.set('feature', !this.toggles.isEnabled('feature'));
    if (action === 'resets') breakers.forEach((breaker) => breaker.reset());
    if (action === 'reconfigures') {
      breakers.forEach(({ name }) =>
        this.module.get(ResilienceService).reconfigure(name, { circuitBreaker: { maxKeys: 1 } }),
      );
    }
  }

  private signalFor({ signal }: PlannedCall) {
    if (!signal) return undefined;
    const controller = new AbortController();
    const reason = new DOMException('The caller gave up', signal.ends === 'timeout' ? 'TimeoutError' : 'AbortError');
    if (signal.ends === 'before the call') controller.abort(reason);
    else if (signal.ends !== 'never') void this.sleep(signal.afterMs).then(() => controller.abort(reason));
    this.signals.add(controller.signal);
    return controller.signal;
  }

  private providersOf(method: Method) {
    const { name, mix } = method;
    const serve = (request: Request, signal?: AbortSignal) => this.serve(method, request, signal);
    const client = {
      [name]: class {
        run(request: Request, signal?: AbortSignal) {
          return serve(request, signal);
        }
      },
    }[name];
    const sleep = (ms: number) => this.sleep(ms);
    const policy = customPolicy(mix, sleep, () => method.policyRuns++);
    const descriptor = Object.getOwnPropertyDescriptor(client.prototype, 'run')!;
    if (mix.injectsSignal) Signal()(client.prototype, 'run', 1);
    for (const decorate of decoratorsOf(name, mix, policy, sleep)) decorate(client.prototype, 'run', descriptor);
    Object.defineProperty(client.prototype, 'run', descriptor);
    return [policy, { provide: name, useClass: client }];
  }

  /** The body of a method. An attempt counts when its work begins, which for a stream is when it is read. */
  private serve(method: Method, request: Request, signal: AbortSignal | undefined) {
    const answer = this.answers[this.answered++ % this.answers.length];
    const { kind } = method.mix;
    if (signal) this.signals.add(signal);
    const begin = (stop = answer.obeysSignal ? signal : undefined) => {
      method.attempts++;
      return this.work(answer, request, signal, stop);
    };
    if (answer.ending === 'throws at once') {
      method.attempts++;
      throw new Error('down');
    }
    if (kind === 'async-iterable') return { [Symbol.asyncIterator]: () => begin() };
    if (kind === 'promise-of-stream') return Promise.resolve(begin());
    if (kind === 'promise') return forEach(begin(), () => {});
    return new Observable((subscriber) => {
      if (answer.ms === 0) {
        method.attempts++;
        for (let item = 1; item <= answer.items; item++) subscriber.next(item);
        return answer.ending === 'well' ? subscriber.complete() : subscriber.error(errorOf(answer));
      }
      const teardown = new AbortController();
      forEach(begin(signal ? AbortSignal.any([signal, teardown.signal]) : teardown.signal), (item) =>
        subscriber.next(item),
      ).then(
        () => subscriber.complete(),
        (error) => subscriber.error(error),
      );
      return () => teardown.abort(UNSUBSCRIBED);
    });
  }

  private async *work(answer: Answer, request: Request, signal?: AbortSignal, stop?: AbortSignal) {
    const { nested } = this.scene;
    this.open.work++;
    try {
      if (nested && request.nests) {
        const passed = nested.passesSignal ? signal : undefined;
        const calls = [request.key, 'b'].slice(0, nested.calls);
        await Promise.all(calls.map((key) => this.call(this.inner!, { ...request, key, nests: false }, passed)));
      }
      if (answer.items === 0) await this.sleep(answer.ms, stop);
      for (let item = 1; item <= answer.items; item++) {
        await this.sleep(answer.ms, stop);
        yield item;
      }
      if (answer.ending !== 'well') throw errorOf(answer);
    } finally {
      this.open.work--;
    }
  }

  private async sleep(ms: number, signal?: AbortSignal) {
    signal?.throwIfAborted();
    if (ms === 0) return;
    let wake!: () => void;
    const woken = new Promise<void>((resolve) => (wake = resolve));
    const timer = setTimeout(wake, ms);
    signal?.addEventListener('abort', wake);
    this.open.waits++;
    await woken;
    this.open.waits--;
    clearTimeout(timer);
    signal?.removeEventListener('abort', wake);
    signal?.throwIfAborted();
  }
}

const UNSUBSCRIBED = new Error('unsubscribed');

function errorOf({ ending }: Answer) {
  return typeof ending === 'number' ? httpError(ending, { 'retry-after-ms': '40' }) : new Error('down');
}

async function forEach(items: AsyncIterable<unknown>, take: (item: unknown) => void) {
  for await (const item of items) take(item);
  return 'result';
}
