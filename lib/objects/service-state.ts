import { CapturableMap, type Sequenced } from '../blocks/store/capturable-map.js';
import { stringBytes } from '../blocks/store/heap-bytes.js';
import { ClientTable } from './client-table.js';

export interface StoredObject {
  readonly version: number;
  readonly json: string;
}

/** The measured memory of an object, without its strings. */
const OBJECT_BYTES = 130;

const heldByObject = (objId: string, json: string | null | undefined): number =>
  typeof json === 'string' ? OBJECT_BYTES + stringBytes(objId) + stringBytes(json) : 0;

/** The replicated state of one service: its objects, and the table of its clients. */
export class ServiceState {
  readonly objects = new CapturableMap<string, StoredObject & Sequenced>();
  readonly table = new ClientTable();
  /** The version of every object that is not stored. It is above that of any deleted one, so no version ever falls. */
  absentVersion = 0;
  #objectBytes = 0;

  constructor(
    /** The URL at which each member serves, by its session. */
    readonly urls = new Map<number, string>(),
  ) {}

  get heldBytes(): number {
    return this.#objectBytes + this.table.heldBytes;
  }

  versionOf(objId: string): number {
    return this.objects.get(objId)?.version ?? this.absentVersion;
  }

  /** What `store` would add to `heldBytes`. */
  growthByObject(objId: string, json: string | null): number {
    return heldByObject(objId, json) - heldByObject(objId, this.objects.get(objId)?.json);
  }

  /** With null it deletes the object. */
  store(objId: string, version: number, json: string | null): void {
    this.#objectBytes += this.growthByObject(objId, json);
    if (json !== null) return void this.objects.set(objId, { version, json, sequence: 0 });
    this.objects.delete(objId);
    this.absentVersion = Math.max(this.absentVersion, version);
  }
}
