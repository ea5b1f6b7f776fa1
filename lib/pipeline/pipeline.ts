import type { AttemptContext } from '../call/call-context.js';
import type { Operation } from '../call/call.js';
import type { Classifier } from '../call/classifier.js';
import { Failure } from '../call/failure.js';
import type { Interceptor } from '../call/interceptor.js';
import { ActivePolicies } from './active-policies.js';
import type { MethodConfig } from './method-config.js';
import type { ResolvedConfig } from './resolved-config.js';

/** The function under a chain, and how its arguments carry a signal. */
export type Target = Pick<Operation, 'callerSignal' | 'invoke'>;

/** Throws if the function must not run under these policies. */
type PolicyRule = (policies: ActivePolicies) => void;

const NOT_BUILT: Interceptor = failWith(new Error('This pipeline has not been added to a runtime'));

/** One function of one application, under its current chain. A call under way keeps the chain it started with. */
export class Pipeline implements Operation {
  chain: Interceptor = NOT_BUILT;
  resolved: ResolvedConfig | undefined = undefined;
  tracksContext: boolean = false;
  /** True if the application has not shown that it makes calls through this pipeline. */
  mayBeUnused: boolean = false;
  /** True if the outbox stores the results of its calls. `Runtime.makeDurable` sets it. */
  isDurable: boolean = false;
  readonly detached: boolean;
  readonly outlivesRequest: boolean;
  readonly detectsReentry: boolean;
  readonly isLeaf: boolean;
  private readonly rules: PolicyRule[] = [];

  constructor(
    readonly config: MethodConfig,
    /** A module that must see each try puts itself in between. */
    public target: Target,
  ) {
    this.detectsReentry = config.classPolicies !== undefined;
    this.isLeaf = config.isLeaf ?? false;
    const declared = new ActivePolicies(config.declared);
    this.detached = declared.with('detaches') !== undefined;
    this.outlivesRequest = declared.with('defers') !== undefined;
  }

  get classifier(): Classifier | undefined {
    return this.resolved?.classifier;
  }

  /** Checks the policies now, and again before each change, since `reconfigure` can turn one on. */
  enforce(rule: PolicyRule): void {
    if (this.resolved) rule(this.resolved.policies);
    this.rules.push(rule);
  }

  check({ policies }: ResolvedConfig): void {
    for (const rule of this.rules) rule(policies);
  }

  callerSignal(args: readonly unknown[]): AbortSignal | undefined {
    return this.target.callerSignal(args);
  }

  invoke(instance: unknown, args: readonly unknown[], attempt: AttemptContext): unknown {
    return this.target.invoke(instance, args, attempt);
  }
}

/** For a mistake that shows only at a call: the caller gets it in the kind that the method returns. */
export function brokenOperation(error: unknown): Operation {
  return { chain: failWith(error), tracksContext: false, callerSignal: () => undefined, invoke: () => undefined };
}

function failWith(error: unknown): Interceptor {
  return { run: (_call, sink) => sink.fail(new Failure('ignored', error)) };
}
