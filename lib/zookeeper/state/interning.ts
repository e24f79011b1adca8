import { JuteReader, JuteSkimmer } from '../protocol/jute.js';

const MAX_VALUES = 256;
const MAX_VALUE_BYTES = 1024;

/**
 * Gives a `read` that returns one object for the same bytes, so that what has been worked out about it can be kept.
 * The objects must never be changed. Forgetting one costs only time.
 */
export function interning<T extends object>(read: (reader: JuteReader) => T): (reader: JuteReader) => T {
  const known = new Map<string, T>();
  return (reader) => {
    const { source, position, end } = reader;
    const skimmer = new JuteSkimmer(source, position, end);
    read(skimmer);
    reader.position = skimmer.position;
    const decode = (): T => read(new JuteReader(source, position, end));
    if (skimmer.position - position > MAX_VALUE_BYTES) return decode();
    const key = source.toString('latin1', position, skimmer.position);
    let value = known.get(key);
    if (value) return value;
    if (known.size === MAX_VALUES) known.clear();
    known.set(key, (value = decode()));
    return value;
  };
}
