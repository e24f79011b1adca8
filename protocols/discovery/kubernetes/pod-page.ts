import { isIP } from 'node:net';
import * as z from 'zod';

/** A pod in which a member may be running. */
export interface Pod {
  readonly name: string;
  /** One of each family, the primary first. Empty until the pod's node has reported them. */
  readonly ips: readonly string[];
}

export interface PodPage {
  readonly pods: readonly Pod[];
  /** The token that asks for the next page, if there is one. */
  readonly next: string | undefined;
}

/** A finished pod keeps its address in the API, although another pod may have it by now. */
export const FINISHED_PHASES = ['Succeeded', 'Failed'];

function podListSchema() {
  const ip = z.string().refine((text) => text === '' || isIP(text) !== 0);
  const pod = z.object({
    metadata: z.object({ name: z.string() }),
    spec: z.object({ nodeName: z.string().optional() }).optional(),
    status: z
      .object({
        phase: z.string().optional(),
        podIP: ip.optional(),
        podIPs: z.array(z.object({ ip })).nullish(),
      })
      .optional(),
  });
  return z.object({
    metadata: z.object({ continue: z.string().optional() }).optional(),
    items: z.array(pod).nullable(),
  });
}

/** Made on first use, since most members never need it. */
let schema: ReturnType<typeof podListSchema> | undefined;

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Undefined unless the body is a whole list of pods. Pods that are not ready, or are terminating, may hold state. */
export function parsePodPage(body: string): PodPage | undefined {
  const { data } = (schema ??= podListSchema()).safeParse(parseJson(body));
  if (!data) return undefined;
  const pods = (data.items ?? []).flatMap(({ metadata: { name }, spec, status = {} }) => {
    const listed = [status.podIP ?? '', ...(status.podIPs ?? []).map(({ ip }) => ip)];
    const ips = [...new Set(listed)].filter(Boolean);
    const isUnscheduled = ips.length === 0 && !spec?.nodeName;
    return isUnscheduled || FINISHED_PHASES.includes(status.phase ?? '') ? [] : { name, ips };
  });
  return { pods, next: data.metadata?.continue || undefined };
}
