import type { GenericAbortSignal } from 'axios';
import type { AttemptExecution } from '../../pipeline/request/request-attempt.js';

type Listener = (event: { type: string }) => void;

/** All that axios's own adapter needs of a signal. An `AbortSignal` costs more than all the policies of a request. */
export class AttemptSignal implements GenericAbortSignal {
  // Hidden at run time too: axios puts the signal into its errors, and a logger must not reach the application through it.
  readonly #attempt: AttemptExecution;
  #listeners: Listener[] = [];

  constructor(attempt: AttemptExecution) {
    this.#attempt = attempt;
    attempt.onCancel = () => this.#listeners.forEach((listener) => listener({ type: 'abort' }));
  }

  get aborted(): boolean {
    return this.#attempt.cancellation !== undefined;
  }

  addEventListener(_type: string, listener: Listener): void {
    this.#listeners.push(listener);
  }

  removeEventListener(_type: string, listener: Listener): void {
    this.#listeners = this.#listeners.filter((other) => other !== listener);
  }
}
