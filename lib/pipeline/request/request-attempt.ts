import type { ExecutionContext } from '../../call/call-context.js';
import type { Execution } from '../../call/execution.js';
import { Failure } from '../../call/failure.js';
import { VERDICTS, type Verdict } from '../../call/verdict.js';

/** The execution that a chain gives to the function under it. */
export type AttemptExecution = ExecutionContext & Pick<Execution, 'cancel' | 'cancellation' | 'onCancel'>;

/** One attempt of an HTTP request. */
export interface RequestAttempt {
  /** As the policies see it, whatever its status. */
  readonly response: { readonly status: number } | undefined;
  /** The error that the policies were given. */
  readonly failure: unknown;
  readonly ended: boolean;
  /** True only where it is certain that no byte was sent. */
  readonly neverSent: boolean;
  /** Frees the connection of a response that nobody will read. */
  release(): void;
}

const NOT_COUNTED: Verdict = { ...VERDICTS.failure, count: false };

/** The request itself is at fault, which says nothing of the server. A method around it may still use its fallback. */
export function mistakeFailure(error: unknown): Failure {
  return new Failure('ignored', error, { ...NOT_COUNTED, retry: false });
}

/** A reused socket was dropped, which healthy servers also do. */
export function droppedSocketFailure(error: unknown): Failure {
  return new Failure(NOT_COUNTED, error, NOT_COUNTED);
}
