import { didYouMean, quote } from '../../config/model/wording.js';
import type { Entries } from './entries.js';

/** By the reason why they do nothing. A name that ends in `*` stands for all that begin so. */
const IGNORED = Object.entries({
  'servers detect failures and catch up by their own timing': `initLimit syncLimit connectToLearnerMasterLimit
    cnxTimeout quorumCnxnTimeoutMs electionAlg electionPortBindRetry fastleader.* leader.* learner.* follower.*
    observer.* observerMaster* leaderConnectDelayDuringRetryMs maxTimeToWaitForEpoch tcpKeepAlive
    quorum.cnxn.threads.size multiAddress.* forward_learner_requests_to_commit_processor_disabled`,
  'old snapshots and logs are purged without it': 'autopurge.*',
  'every write is synced to disk': 'forceSync syncEnabled',
  "the admin server is read-only, over plain HTTP, and has none of Apache's commands": 'admin.*',
  'the leader always serves clients': 'leaderServes',
  'the id is read from the file myid in dataDir': 'myid',
  'servers use neither TLS nor SASL among themselves': 'ssl.quorum.* sslQuorumReloadCertFiles quorum.auth.*',
  'it concerns clients, or the JVM and its logging': `sasl.client* server.principal server.realm client.secure
    clientCnxnSocket request.timeout disableAutoWatchReset jaasLoginRenew log.* root.logger tracelog.* console.*
    jmx.* jvm.pause.* metricsProvider.* audit.impl.class ssl.sslProvider ssl.hostnameVerification
    ssl.allowReverseDnsLookup ssl.handshakeDetectionTimeoutMillis IPAuthenticationProvider.*`,
  'a PEM trust store has no password': 'ssl.trustStore.password ssl.trustStore.passwordPath',
  "it tunes Apache ZooKeeper's own workings": `preAllocSize commitLogCount snapSizeLimitInKb txnLogSizeLimitInKb
    snapshotSizeFactor snapshot.* forceSnapshotSync fsync.warningthresholdms flushDelay maxWriteQueuePollTime
    maxBatchSize maxResponseCacheSize maxGetChildrenResponseCacheSize serverCnxnFactory clientPortListenBacklog
    clientTcpKeepAlive nio.* netty.* commitProcessor.* watchManagerName watcherClean* maxInProcessingDeadWatchers
    bitHashCacheSize connection_throttle_* request_throttle* request_stale_* throttled_op_wait_time largeRequest*
    enableEagerACLCheck digest.enabled serializeLastProcessedZxid.enabled closeSessionTxn.enabled
    emulate353TTLNodes intBufferStartingSizeBytes messageTracker.* pathStats.* jute.maxbuffer.extrasize
    znode.container.maxPerMinute`,
}).map(([reason, names]) => ({ reason, names: names.split(/\s+/) }));

/** Keys that are looked for by pattern, or only with a secure port, and so may not have been asked for. */
const FURTHER_NAMES = `superUser authProvider.1 sslQuorum client.portUnification audit.enable enforceQuota
  quorum.auth.enableSasl DigestAuthenticationProvider.enabled DigestAuthenticationProvider.digestAlg`.split(
  /\s+/,
);

const covers = (pattern: string, name: string): boolean =>
  pattern.endsWith('*') ? name.startsWith(pattern.slice(0, -1)) : name === pattern;

/** Accounts for every entry that nothing has asked for. It must therefore run last. */
export function noteIgnored(entries: Entries, { tls }: { tls: boolean }): void {
  const plainNames = IGNORED.flatMap(({ names }) => names).filter((name) => !name.endsWith('*'));
  const known = [...entries.asked, ...FURTHER_NAMES, ...plainNames];
  const keysByReason = new Map<string, string[]>();

  for (const [name, entry] of entries.unasked()) {
    const reason =
      IGNORED.find(({ names }) => names.some((pattern) => covers(pattern, name)))?.reason ??
      (!tls && /^(ssl\.|client\.certReload$)/.test(name) ? 'there is no secureClientPort' : undefined) ??
      (entries.isForeignFlag(entry) ? 'it is a flag for the JVM' : undefined);
    if (reason !== undefined) {
      const keys = keysByReason.get(reason) ?? [];
      keys.push(entry.key);
      keysByReason.set(reason, keys);
      continue;
    }
    const hint = didYouMean(name, known);
    // Whatever was meant in these families, running without it may be unsafe.
    if (/^(ssl|enforce|quorate)\.|^server[\W_]?\d+$/i.test(name)) {
      const cure = /^server/i.test(name)
        ? ' Write server.1, server.2 and so on.'
        : `${hint} Correct or remove it.`;
      throw entry.error(`is not a known key.${cure}`);
    }
    entries.notes.push(`${entry.place}: ${quote(entry.key)} is not a known key, and has no effect.${hint}`);
  }
  for (const [reason, keys] of keysByReason) entries.notes.push(`No effect (${reason}): ${keys.join(', ')}.`);
}
