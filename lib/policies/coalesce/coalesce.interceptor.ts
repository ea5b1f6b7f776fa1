import type { Call } from '../../call/call.js';
import { Failure } from '../../call/failure.js';
import type { CallSite, Interceptor, Sink } from '../../call/interceptor.js';
import { canReplaceSignals, plainSignalsOf } from '../../call/plain-signals.js';
import type { PolicyHost } from '../../call/policy.js';
import type { CoalesceState } from './coalesce-state.js';
import type { CoalesceEvent, CoalesceSkippedEvent } from './coalesce.events.js';
import type { CoalesceSettings } from './coalesce.options.js';
import { JoinedCall } from './joined-call.js';
import { SharedCall } from './shared-call.js';

export class CoalesceInterceptor implements Interceptor {
  constructor(
    private readonly site: CallSite<CoalesceEvent>,
    private readonly settings: CoalesceSettings,
    private readonly state: CoalesceState,
    private readonly host: Pick<PolicyHost, 'detach'>,
    private readonly next: Interceptor,
  ) {}

  run(call: Call, sink: Sink): void {
    const { settings, state } = this;
    const key = settings.key(call);
    if (key instanceof Failure) return sink.fail(key);
    if (call.cancellation) return sink.fail(call.cancellation);
    const signals = plainSignalsOf(call);
    // The method answers a signal that is already aborted in its own way.
    if (key === undefined || signals.some(({ aborted }) => aborted)) return this.next.run(call, sink);
    if (signals.length > 0 && !canReplaceSignals(call)) return this.runAlone(call, sink, 'signal');

    const calls = state.callsOf(settings, call.instance);
    const running = calls.get(key);
    if (running?.waitsForCurrentCode()) return this.runAlone(call, sink, 'reentrant');
    if (running) return this.join(new JoinedCall(sink, call, running, signals, state));
    if (state.activeKeys >= settings.maxKeys) return this.runAlone(call, sink, 'max-keys');

    const shared = new SharedCall(call, settings.maxReplay, () => {
      calls.delete(key);
      state.activeKeys--;
    });
    calls.set(key, shared);
    state.activeKeys++;
    new JoinedCall(sink, call, shared, signals, state);
    this.host.detach(() => shared.run(this.next));
  }

  private join(caller: JoinedCall): void {
    const { name, method, events } = this.site;
    events.listeners?.next({ type: 'coalesced', name, method });
    caller.update();
  }

  private runAlone(call: Call, sink: Sink, reason: CoalesceSkippedEvent['reason']): void {
    const { name, method, events } = this.site;
    events.listeners?.next({ type: 'coalesce-skipped', name, method, reason });
    this.next.run(call, sink);
  }
}
