// A suite exports a `title`, `trials` and `rows`.
//
// A trial is `{ system, peer?, group, figures, missing?(), version?(), launch(settings) }`. A launch starts fresh
// processes and resolves to its figures by key. `missing` gives the reason to skip the trial, if there is one.
// The settings are `{ warmUpMs, longWarmUpMs, measureMs, directory, execArgv, wants(key) }`.
//
// A row is `{ label, key, unit, better?, peerKey?, against?, goal?, relativeTo?, shortLabel? }`. It is compared with
// the best peer that has `peerKey` (by default `key`), or only with the system `against`. `relativeTo` names one or
// more of our own figures to divide by, and `shortLabel` is what other rows call this one when they do so.
import * as bullmq from './suites/bullmq.js';
import * as clients from './suites/clients.js';
import * as failover from './suites/failover.js';
import * as growth from './suites/growth.js';
import * as http from './suites/http.js';
import * as increments from './suites/increments.js';
import * as messages from './suites/messages.js';
import * as messagingInterfaces from './suites/messaging-interfaces.js';
import * as replicated from './suites/replicated.js';
import * as socketIo from './suites/socket-io.js';
import * as stores from './suites/stores.js';
import * as zookeeper from './suites/zookeeper.js';

export const SUITES = [messages, increments, zookeeper, failover, http, clients, socketIo, stores, bullmq];

/** These run only under --growth. */
export const GROWTH_SUITES = [growth];

/** These run only under --width. */
export const WIDTH_SUITES = [replicated, messagingInterfaces];
