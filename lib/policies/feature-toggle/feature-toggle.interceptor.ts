import type { Call } from '../../call/call.js';
import { DurableRun } from '../../call/durable-run.js';
import { Failure } from '../../call/failure.js';
import type { CallSite, Interceptor, Sink } from '../../call/interceptor.js';
import { CancellableDelay } from '../../call/time/cancellable-delay.js';
import { FeatureDisabledError } from './feature-toggle.error.js';
import type { ProviderClient } from './provider-client.js';
import type { Toggle, ToggleDecision } from './toggle.js';

const isOverridden = ({ source }: ToggleDecision): boolean => source === 'operator' || source === 'maintenance';

export class FeatureToggleInterceptor implements Interceptor {
  constructor(
    private readonly site: CallSite,
    private readonly toggle: Toggle,
    private readonly provider: ProviderClient | undefined,
    private readonly skips: boolean,
    private readonly next: Interceptor,
  ) {}

  run(call: Call, sink: Sink): void {
    const { toggle, provider } = this;
    if (!provider || isOverridden(toggle.decision)) return this.follow(toggle.decision, call, sink);
    if (provider.isSlow(toggle)) return this.follow({ enabled: toggle.declared }, call, sink);

    // Each call asks for itself, since a provider may answer by the caller's transaction context.
    CancellableDelay.until(sink, provider.ask(toggle), (enabled = toggle.declared) => {
      this.follow(isOverridden(toggle.decision) ? toggle.decision : { enabled }, call, sink);
    });
  }

  private follow({ enabled, until }: Pick<ToggleDecision, 'enabled' | 'until'>, call: Call, sink: Sink): void {
    if (enabled) return this.next.run(call, sink);
    if (!this.skips) return sink.fail(Failure.lazy('refusal', this.refusalUntil(until)));
    // Not a failure, since a fallback must not answer for a call that is skipped.
    const run = DurableRun.of(call);
    if (run) run.skippedBy = this.refusalUntil(until)();
    sink.complete(undefined);
  }

  private refusalUntil(until: number | undefined): () => FeatureDisabledError {
    const { name: policy, method } = this.site;
    const retryAfterMs = until === undefined ? undefined : Math.max(0, until - Date.now());
    return () => new FeatureDisabledError({ policy, method, retryAfterMs });
  }
}
