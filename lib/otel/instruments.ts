import {
  ValueType,
  type BatchObservableResult,
  type Meter,
  type Observable,
  type Histogram as OtelHistogram,
} from '@opentelemetry/api';
import type { MetricDefinition, Labels } from '../call/telemetry.js';
import type { Counter, Histogram } from '../metrics/counts.js';
import { DURATION, DURATION_BUCKETS } from '../metrics/definitions.js';
import { MetricsCollector, type Exporter } from '../metrics/metrics-collector.js';

export const PREFIX = 'resilience.';

/** Our instruments on one meter. Counters are observed, since the SDK hashes the attributes at each `add`. */
export class Instruments implements Exporter<Histogram> {
  private static readonly created = new WeakMap<Meter, Instruments>();
  readonly collector: MetricsCollector<Histogram> = new MetricsCollector(this);
  private readonly duration: OtelHistogram;
  private readonly counters = new Map<Counter, Observable>();
  private readonly gauges = new Map<string, Observable>();

  private constructor(private readonly meter: Meter) {
    this.duration = meter.createHistogram(PREFIX + DURATION.name, {
      description: DURATION.help,
      unit: 's',
      advice: { explicitBucketBoundaries: [...DURATION_BUCKETS] },
    });
    for (const counter of this.collector.counts.counters) {
      const { name, help: description } = counter.metric;
      this.counters.set(
        counter,
        meter.createObservableCounter(PREFIX + name, { description, valueType: ValueType.INT }),
      );
    }
  }

  static on(meter: Meter): Instruments {
    const instruments = Instruments.created.get(meter) ?? new Instruments(meter);
    Instruments.created.set(meter, instruments);
    return instruments;
  }

  createHistogram(labels: Labels): Histogram {
    return { record: (seconds) => this.duration.record(seconds, labels) };
  }

  /** A callback may observe only the instruments that it was added with, so it is added anew. */
  addGauge({ name, help }: MetricDefinition): void {
    this.meter.removeBatchObservableCallback(this.observe, this.observables);
    this.gauges.set(name, this.meter.createObservableGauge(PREFIX + name, { description: help }));
    this.meter.addBatchObservableCallback(this.observe, this.observables);
  }

  private get observables(): Observable[] {
    return [...this.counters.values(), ...this.gauges.values()];
  }

  private readonly observe = async (result: BatchObservableResult): Promise<void> => {
    const reading = await this.collector.read();
    for (const [name, gauge] of this.gauges) {
      reading.get(name)?.forEach(({ labels, value }) => result.observe(gauge, value, labels));
    }
    for (const [{ all }, counter] of this.counters) {
      all.forEach(({ labels, value }) => result.observe(counter, value.count, labels));
    }
  };
}
