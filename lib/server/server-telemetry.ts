import { Logger } from '@nestjs/common';
import { LogThrottle } from '../call/time/log-throttle.js';
import type { Contributor, Report } from '../pipeline/contributions.js';
import type { EventBus, RequestCancelledEvent } from '../pipeline/event-bus.js';
import type { Priority } from './route.decorators.js';
import type { Route } from './routes.js';
import type { LoadShedder } from './shedding/load-shedder.js';

/** For events that belong to no route. */
const NAME = 'server';

const logger = new Logger('ResilientServer');

/** Reports what the module does to requests: as events, in the log, and to health, metrics and the admin API. */
export class ServerTelemetry implements Contributor {
  readonly section: string = 'server';
  private readonly cancelled = { disconnect: 0, deadline: 0, timeout: 0 };
  private readonly deadlineWarnings = new LogThrottle();
  private shed = 0;
  /** The requests refused since the current overload began. */
  private shedLately = 0;

  constructor(
    private readonly events: EventBus,
    private readonly shedder: LoadShedder | undefined,
  ) {
    if (shedder) shedder.onRecovery = () => this.onRecovery();
  }

  onCancelled(route: Route | undefined, reason: RequestCancelledEvent['reason']): void {
    this.cancelled[reason]++;
    if (reason !== 'disconnect') this.warnOfDeadline(route, reason);
    this.events.listeners?.next({ type: 'request-cancelled', name: route?.name ?? NAME, reason });
  }

  onShed(name: string, priority: Priority): void {
    this.shed++;
    if (this.shedLately++ === 0) {
      logger.warn('The event loop is saturated. Requests that wait too long are refused with 503');
      this.events.listeners?.next({ type: 'shedding', name: NAME, active: true });
    }
    this.events.listeners?.next({ type: 'request-shed', name, priority });
  }

  report(): Report {
    const cancelled = { ...this.cancelled };
    if (!this.shedder) return { details: { cancelled } };
    const { delayMs, queued } = this.shedder;
    const active = this.shedLately > 0;
    return {
      details: { cancelled, shedding: { active, shed: this.shed, queued, delayMs: Math.round(delayMs) } },
      degraded: active,
      gauges: [
        { name: 'server_shedding', help: '1 while requests are shed', labels: {}, value: Number(active) },
        { name: 'server_queued', help: 'Requests that wait for the event loop', labels: {}, value: queued },
        {
          name: 'server_delay_seconds',
          help: 'How long requests wait for the event loop',
          labels: {},
          value: delayMs / 1000,
        },
      ],
    };
  }

  /** Nest logs nothing for the 504, and the handler may have done half of its writes. */
  private warnOfDeadline(route: Route | undefined, reason: 'deadline' | 'timeout'): void {
    if (!this.deadlineWarnings.allows()) return;
    const { deadline, timeout } = this.cancelled;
    logger.warn(
      `A request${route ? ` to ${route.name}` : ''} was cancelled by ` +
        `${reason === 'timeout' ? 'the timeout option' : "its client's deadline"} (${deadline + timeout} so far). ` +
        'Run work that must not stop halfway inside CallContext.detach.',
    );
  }

  private onRecovery(): void {
    if (this.shedLately === 0) return;
    logger.log(`The event loop has recovered. Refused requests: ${this.shedLately}`);
    this.shedLately = 0;
    this.events.listeners?.next({ type: 'shedding', name: NAME, active: false });
  }
}
