import type { Call } from '../../call/call.js';
import { Failure } from '../../call/failure.js';
import { FastStep, type FastCall, type FastPath } from '../../call/fast-path.js';
import { Link, type CallSite, type Interceptor, type Sink } from '../../call/interceptor.js';
import type { KeySelector } from '../../call/key.js';
import { Deadlines } from '../../call/time/deadlines.js';
import { RecentLatency } from '../../call/time/fair-chance.js';
import { AnswerTimer } from './answer-timer.js';
import type { Breaker } from './breaker.js';
import { CircuitOpenError } from './circuit-breaker.error.js';
import type { Circuit } from './circuit.js';
import type { Permit } from './permit.js';
import { Probe } from './probe.js';

const BUILT_IN_PROBE_TIMEOUT = 60_000;

export class CircuitBreakerInterceptor implements Interceptor {
  readonly fastPath: FastPath | undefined;
  private readonly probeTimeout: number;
  private readonly slowCalls: Deadlines | undefined;
  private readonly measures: boolean;

  constructor(
    private readonly site: CallSite,
    private readonly breaker: Breaker,
    private readonly selectKey: KeySelector | undefined,
    methodTimeout: number,
    private readonly next: Interceptor,
  ) {
    this.probeTimeout = breaker.settings.halfOpenTimeout ?? Math.max(BUILT_IN_PROBE_TIMEOUT, methodTimeout);
    const { slowCallDuration } = breaker.settings;
    this.slowCalls = slowCallDuration === undefined ? undefined : new Deadlines(slowCallDuration);
    this.measures = methodTimeout > 0 || slowCallDuration !== undefined;
    if (!selectKey && !this.slowCalls) {
      this.fastPath = next.fastPath && new FastBreaker(next.fastPath, breaker.unkeyed, this.measures);
    }
  }

  run(call: Call, sink: Sink): void {
    const key = this.selectKey?.(call);
    if (key instanceof Failure) return sink.fail(key);
    if (key !== undefined) this.breaker.callsHaveKeys = true;
    const circuit = this.breaker.circuit(key);
    const permit = circuit.admit(call, this.probeTimeout);
    if (!permit) return sink.fail(this.refuse(circuit));

    const isTimed = this.measures || call.timing !== undefined || circuit.latency !== undefined;
    const link = new CountedCall(
      sink,
      call,
      circuit,
      permit,
      isTimed ? startTimer(call, circuit, this.slowCalls) : undefined,
    );
    if (permit instanceof Probe) this.runAsProbe(permit, call, link);
    else this.next.run(call, link);
  }

  refusal(call: Call): Failure | undefined {
    const key = this.selectKey?.(call);
    if (key instanceof Failure) return key;
    const circuit = this.breaker.circuit(key);
    return circuit.refuses ? this.refuse(circuit) : undefined;
  }

  private runAsProbe(probe: Probe, call: Call, sink: Sink): void {
    probe.enclose(() => this.next.run(call, sink));
  }

  private refuse(circuit: Circuit): Failure {
    const { name: policy, method } = this.site;
    // Not `circuit.slowStart`, which may have ended in this very moment.
    const slowStart = circuit.isClosed;
    const retryAfterMs = slowStart ? (circuit.slowStart?.retryAfter ?? 0) : circuit.retryAfterRefusal;
    return Failure.lazy('refusal', () => new CircuitOpenError({ policy, method, retryAfterMs, slowStart }));
  }
}

function startTimer(call: Call, circuit: Circuit, slowCalls?: Deadlines): AnswerTimer {
  return new AnswerTimer(call.measure(), (circuit.latency ??= new RecentLatency()), slowCalls);
}

class FastBreaker extends FastStep {
  constructor(
    next: FastPath,
    private readonly circuit: Circuit,
    measures: boolean,
  ) {
    super(next);
    if (measures) circuit.latency ??= new RecentLatency();
  }

  override tryEnter(call: FastCall): boolean {
    const permit = this.circuit.routinePermit;
    if (!permit || !this.next.tryEnter(call)) return false;
    call.permit = permit;
    if (this.circuit.latency) call.now();
    return true;
  }

  override succeed(call: FastCall, now: number | undefined): void {
    this.next.succeed(call, now);
    if (now !== undefined) this.circuit.latency?.record(now - call.startedAt!, now);
    (call.permit as Permit).record(undefined, false, now);
  }

  resume(call: Call, sink: Sink, started: FastCall): void {
    const { circuit } = this;
    const timer = circuit.latency && started.startedAt !== undefined ? startTimer(call, circuit) : undefined;
    this.next.resume(call, new CountedCall(sink, call, circuit, started.permit as Permit, timer), started);
  }
}

class CountedCall extends Link {
  constructor(
    above: Sink,
    private readonly call: Call,
    private readonly circuit: Circuit,
    private readonly permit: Permit,
    private readonly timer: AnswerTimer | undefined,
  ) {
    super(above);
    call.retryGate = permit;
  }

  override item(value: unknown): void {
    const slow = this.timer?.stop(true) ?? false;
    // A stream may run for hours, and the circuit cannot stay half-open so long.
    if (this.permit instanceof Probe) this.permit.record(undefined, slow);
    this.above.item(value);
  }

  override complete(value: unknown): void {
    const now = this.timer && performance.now();
    this.permit.record(undefined, this.timer?.stop(true, now) ?? false, now);
    this.above.complete(value);
  }

  override fail(failure: Failure): void {
    // An ignored error, such as a 404, is an answer too.
    const slow = this.timer?.stop(failure.outcome === 'ignored' && !this.call.cancellation) ?? false;
    if (failure.counts && !this.call.timing?.isCutShort) this.count(failure, slow);
    else this.permit.release();
    this.above.fail(failure);
  }

  private count(failure: Failure, slow: boolean): void {
    const { call, permit } = this;
    const { nestedFailures } = this.circuit;
    // Calls nested in a probe are not counted, so the probe itself always is.
    if (permit instanceof Probe || !nestedFailures.has(call, failure)) permit.record(failure, slow);
    nestedFailures.add(call, failure);
  }
}
