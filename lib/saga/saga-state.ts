export type SagaStatus = 'running' | 'completed' | 'compensating' | 'compensated' | 'stuck';

/** How a step, or its compensation, ended. */
export interface SagaEvent {
  step: string;
  phase: 'step' | 'compensation';
  /** `skipped` is for a step that a later deploy has removed, and for its compensation. */
  outcome: 'done' | 'rejected' | 'failed' | 'skipped' | 'cancelled';
  /** Why it did not succeed. With `done`, it is the error that a fallback answered for. */
  error?: string;
  /** In ISO 8601. */
  at: string;
}

/** Durations are in milliseconds. */
export interface StoredStep {
  readonly name: string;
  readonly compensate?: string;
  readonly waitFor?: string;
  readonly timeout?: number;
  readonly after?: number;
}

/** All that changes as a saga goes on. */
export interface Progress {
  /** The step that runs next, or is compensated next. */
  readonly position: number;
  readonly results: Readonly<Record<string, unknown>>;
  readonly history: readonly SagaEvent[];
  /** Why the saga is being undone. A stuck saga without it stopped at a step, not at a compensation. */
  readonly error?: string;
}

export interface SagaState extends Progress {
  readonly id: string;
  readonly saga: string;
  /** Random, so that an id that is used again after pruning gives new idempotency keys. */
  readonly token: string;
  readonly status: SagaStatus;
  /** As JSON, so that no step sees what an earlier one did to its copy. */
  readonly input: string;
  /** As they were when it started. */
  readonly steps: readonly StoredStep[];
  /** The data of the signals that have come, as JSON. */
  readonly signals: ReadonlyMap<string, string | null>;
  readonly isCancelled: boolean;
  /** The time since the current step, or its compensation, had its turn. */
  readonly ageMs: number;
  /** The delivery that the saga's row names. */
  readonly deliverySeq: string | null;
  /** By `performance.now()`, from before the statement that gave this state. */
  readonly readAt: number;
}

export type StepOutcome =
  /** `replacedError` is set if the result is that of a fallback. */
  | { readonly outcome: 'done'; readonly result?: unknown; readonly replacedError?: string }
  | { readonly outcome: 'skipped' }
  /** With `needsOperator`, the saga is stuck at this step instead of being undone. */
  | { readonly outcome: 'failed'; readonly error: string; readonly needsOperator?: true }
  | { readonly outcome: 'rejected' | 'cancelled'; readonly error: string; readonly mayHaveActed: boolean };

/** What a step waits for before it can run. */
export interface Wait {
  readonly signal?: string;
  /** From the step's turn. `Infinity` for a signal without a timeout. */
  readonly limitMs: number;
}

export const CANCELLED = 'The saga was cancelled';
/** Past it the oldest events go. Only an operator's retries can get there without as many steps. */
const MAX_HISTORY = 200;

export function isInProgress({ status }: Pick<SagaState, 'status'>): boolean {
  return status === 'running' || status === 'compensating';
}

/** The current step, or its compensation. A cancelled saga may be past its last step. */
export function currentMethod({ status, steps, position }: SagaState): string | undefined {
  return status === 'running' ? steps[position]?.name : steps[position]?.compensate;
}

/** Whether the saga was stuck at its current step. */
export function wasStuckHere({ steps, position, history }: Pick<SagaState, 'steps' | 'position' | 'history'>): boolean {
  return history.length > 0 && history.at(-1)!.step === steps[position]?.name;
}

export function waitOf(
  state: Pick<SagaState, 'status' | 'steps' | 'position' | 'history' | 'signals' | 'ageMs'>,
): Wait | undefined {
  const step = state.steps[state.position];
  if (state.status !== 'running' || !step || wasStuckHere(state)) return undefined;
  if (step.waitFor !== undefined && !state.signals.has(step.waitFor))
    return { signal: step.waitFor, limitMs: step.timeout ?? Infinity };
  return step.after !== undefined && state.ageMs < step.after ? { limitMs: step.after } : undefined;
}

/** The state after the current step, or its compensation, has ended. */
export function advance(state: SagaState, stepOutcome: StepOutcome): SagaState {
  const { status, steps, position } = state;
  const step = (steps[position] ?? steps.at(-1)!).name;
  const event: SagaEvent = {
    step,
    phase: status === 'running' ? 'step' : 'compensation',
    outcome: stepOutcome.outcome,
    ...('error' in stepOutcome && { error: stepOutcome.error }),
    ...('replacedError' in stepOutcome && { error: `A fallback answered for: ${stepOutcome.replacedError}` }),
    at: new Date().toISOString(),
  };
  const next = { ...state, ageMs: 0, history: [...state.history, event].slice(-MAX_HISTORY) };

  if (status !== 'running')
    return 'error' in stepOutcome ? { ...next, status: 'stuck' } : compensateFrom(next, position - 1);
  if ('needsOperator' in stepOutcome) return { ...next, status: 'stuck' };
  if ('error' in stepOutcome) {
    const mayHaveActed = stepOutcome.outcome === 'failed' || stepOutcome.mayHaveActed;
    return compensateFrom({ ...next, error: stepOutcome.error }, mayHaveActed ? position : position - 1);
  }
  const result = stepOutcome.outcome === 'done' ? stepOutcome.result : undefined;
  return {
    ...next,
    status: position + 1 < steps.length ? 'running' : 'completed',
    position: position + 1,
    results: result === undefined ? state.results : { ...state.results, [step]: result },
  };
}

function compensateFrom(state: SagaState, last: number): SagaState {
  const position = state.steps.findLastIndex(({ compensate }, index) => index <= last && compensate !== undefined);
  return { ...state, position, status: position < 0 ? 'compensated' : 'compensating' };
}
