type ViewConstructor = new (memory: ArrayBufferLike, offset: number, length: number) => Buffer;

/** What `subarray` makes. Called directly, on memory that was looked up once, it takes a third of the time. */
export const BufferView = (Buffer as unknown as { [Symbol.species]: ViewConstructor })[Symbol.species];

/** `bytes.subarray(start, end)`, for bounds that are known to be in range. */
export const viewOf = (bytes: Uint8Array, start: number, end = bytes.length): Buffer =>
  new BufferView(bytes.buffer, bytes.byteOffset + start, end - start);
