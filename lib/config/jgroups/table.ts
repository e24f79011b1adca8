import {
  absorbed,
  becomes,
  carried,
  carriedAs,
  dropped,
  each,
  inputs,
  leftOut,
  partOf,
  refused,
  security,
  type AttributeRule,
  type Attributes,
  type Protocol,
} from './rules.js';

/* What becomes of each protocol and attribute of JGroups 3.0 to 5.6 and of jgroups-raft. */

const THREADS = 'a member has one event loop, and no threads to tune';
const BUNDLING = 'what is sent in one turn of the event loop is batched, with nothing to tune';
const DIAGNOSTICS = "JGroups' logs, statistics and probes are not here";
const INTERNALS = "only JGroups' implementation has a use for that";
const SOCKETS = 'the transport sets up its sockets itself';
const ONE_PORT = "a member has one port, which is the transport's";
const INTERFACES = "multicast uses the interface of the transport's bind_addr";
const WINDOWS = 'one window of bytes bounds what is kept and sent again';

/** Every protocol has these. */
export const COMMON_ATTRIBUTES: Attributes = {
  ...dropped(DIAGNOSTICS, 'level stats preview_warning'),
  ...dropped(INTERNALS, 'id name ergonomics after_creation_hook policies'),
};

const POOL = 'enabled min_threads max_threads keep_alive_time queue_enabled queue_max_size rejection_policy';

const TRANSPORT: Attributes = {
  ...carried('bind_addr bind_port port_range external_addr'),
  ...carried('external_port', { zeroIsUnset: true }),
  ...inputs('bind_interface'),
  ...dropped(INTERFACES, 'receive_interfaces receive_on_all_interfaces'),
  ...dropped(
    THREADS,
    `${partOf('thread_pool', POOL)} ${partOf('oob_thread_pool', POOL)} ${partOf('internal_thread_pool', POOL)}
    ${partOf('thread_pool', 'delta increase_max_size_dynamically use_fork_join_pool use_common_fork_join_pool')}
    ${partOf('thread_pool', 'thread_dump_path thread_dumps_enabled thread_dumps_threshold')}
    ${partOf('thread_pool', 'thread_pool_full_suppress_time use_virtual_threads')}
    ${partOf('timer', 'min_threads max_threads keep_alive_time queue_max_size rejection_policy tick_time wheel_size')}
    ${partOf('msg_processing_policy', 'max_buffer_size max_size')} async_executor.enabled
    message_processing_policy message_processing_policy.max_buffer_size timer_type time_service_interval
    thread_naming_pattern thread_dump_path thread_dumps_threshold spawn_thread_on_full_pool
    use_fibers use_virtual_threads use_vthreads loopback_separate_thread`,
  ),
  ...dropped(
    BUNDLING,
    `bundler_type bundler_capacity bundler_num_spins bundler_wait_strategy max_bundle_size max_bundle_timeout
    enable_batching enable_bundling enable_unicast_bundling ignore_dont_bundle drop_when_full
    ${partOf('no_bundler', 'initial_buf_size pool_size')}
    ${partOf('bundler', 'capacity drop_when_full flush_interval max_batch_size max_queue_size max_size max_threads')}
    ${partOf('bundler', 'num_spins poll_timeout remove_delay remove_queue_capacity remove_queue_size')}
    ${partOf('bundler', 'suppress_log_timeout use_ringbuffer use_single_sender_thread wait_strategy')}`,
  ),
  ...dropped(
    DIAGNOSTICS,
    `enable_diagnostics diag_enable_tcp diag_enable_udp diagnostics_addr diagnostics_bind_addr
    diagnostics_bind_interfaces diagnostics_passcode diagnostics_port diagnostics_port_range diagnostics_ttl
    ${partOf('diag', 'enabled enable_tcp enable_udp bind_addr bind_interfaces mcast_addr passcode port port_range ttl')}
    ${partOf('rtt', 'enabled num_reqs oob size timeout')} msg_stats.enabled
    log_discard_msgs log_discard_msgs_version
    suppress_time_different_cluster_warnings suppress_time_different_version_warnings`,
  ),
  ...dropped(
    INTERNALS,
    `discard_incompatible_packets local_transport_class loopback loopback_copy msg_factory_class singleton_name
    logical_addr_cache_expiration logical_addr_cache_max_size logical_addr_cache_reaper_interval
    physical_addr_max_fetch_attempts use_direct_memory use_ip_addrs who_has_cache_timeout`,
  ),
};

const TRANSPORT_PROPERTIES = {
  bind_addr: 'jgroups.bind_addr',
  bind_interface: 'jgroups.bind_interface',
  bind_port: 'jgroups.bind_port',
  external_addr: 'jgroups.external_addr',
  external_port: 'jgroups.external_port',
};

const tcp = (ownAttributes: string): Protocol => ({
  ...becomes('TCP', {
    ...TRANSPORT,
    ...carried('sock_conn_timeout', { zeroIsUnset: true }),
    ...inputs(
      partOf(
        'tls',
        `enabled cipher_suites client_auth protocols provider sni_matchers keystore_alias keystore_password
        keystore_path keystore_type truststore_password truststore_path truststore_type`,
      ),
    ),
    ...dropped(
      SOCKETS,
      `client_bind_addr client_bind_port defer_client_bind_addr conn_expire_time reaper_interval linger
      max_length peer_addr_read_timeout recv_buf_size send_buf_size send_queue_size tcp_nodelay use_acks
      use_send_queues ${ownAttributes}`,
    ),
    ...dropped('FD_SOCK suspects a member whose connection closes', 'enable_suspect_events'),
    ...dropped(DIAGNOSTICS, 'log_details log_accept_error'),
  }),
  defaults: { port_range: 10 },
  properties: TRANSPORT_PROPERTIES,
});

const DISCOVERY: Attributes = {
  ...dropped("GMS's join_timeout bounds the search", 'timeout num_initial_members num_initial_srv_members'),
  ...dropped(THREADS, 'async_discovery async_discovery_use_separate_thread_per_request'),
  ...dropped(
    INTERNALS,
    `always_send_physical_addr_with_discovery_request break_on_coord_rsp discovery_rsp_expiry_time
    force_sending_discovery_rsps max_members_in_discovery_request max_rank_to_reply num_discovery_runs
    return_entire_cache send_cache_on_join stagger_timeout use_disk_cache`,
  ),
};

/** Discovery through a store that all members write to. */
const SHARED_RECORDS: Attributes = {
  ...DISCOVERY,
  ...dropped(
    'each member renews its own record, and stale ones age out',
    `info_writer_max_writes_after_view info_writer_sleep_time interval num_read_loops read_sleep
    register_shutdown_hook remove_all_data_on_view_change remove_all_files_on_view_change
    remove_old_coords_on_view_change update_store_on_view_change write_data_on_find clear_table_on_view_change`,
  ),
};

/** On an element that was copied from a stack of Infinispan's or Keycloak's. */
const FROM_INFINISPAN = dropped(
  'only Infinispan combines stacks in that way',
  'stack.combine stack.position ispn:stack.combine ispn:stack.position',
);

const MPING_DEFAULTS = { mcast_addr: '232.5.6.7', mcast_port: 7555, ip_ttl: 8 };

const merge = (ownAttributes: string): Protocol =>
  becomes('MERGE', {
    ...carried('max_interval'),
    ...dropped("MERGE's own min_interval delays the first search after a view", 'min_interval'),
    ...dropped(INTERNALS, ownAttributes),
  });

const fdSock = (ownAttributes: string): Protocol =>
  becomes('FD_SOCK', {
    ...dropped(
      ONE_PORT,
      `bind_addr client_bind_port external_addr external_port port_range ${ownAttributes}`,
    ),
    ...dropped(INTERNALS, 'suspect_msg_interval'),
  });

const fd = (ownAttributes = ''): Protocol =>
  becomes('FD_ALL', {
    ...inputs('timeout max_tries'),
    ...dropped(INTERNALS, `msg_counts_as_heartbeat ${ownAttributes}`),
  });

const XMIT_TABLE = `xmit_table_max_compaction_time xmit_table_msgs_per_row xmit_table_num_rows
  xmit_table_resize_factor`;

const RELIABLE: Attributes = {
  ...inputs('xmit_interval'),
  ...dropped(WINDOWS, `${XMIT_TABLE} max_xmit_req_size`),
  ...dropped(BUNDLING, 'max_batch_size max_msg_batch_size reuse_message_batches'),
  ...dropped(DIAGNOSTICS, 'log_not_found_msgs'),
};

const nakack = (ownAttributes: string): Protocol =>
  becomes('NAKACK', {
    ...RELIABLE,
    ...dropped(
      DIAGNOSTICS,
      'log_discard_msgs print_stability_history_on_failed_xmit suppress_time_non_member_warnings',
    ),
    ...dropped(
      INTERNALS,
      `become_server_queue_size discard_delivered_msgs max_rebroadcast_timeout use_mcast_xmit
      use_mcast_xmit_req xmit_from_random_member ${ownAttributes}`,
    ),
  });

const unicast = (ownAttributes: string): Protocol =>
  becomes('UNICAST', {
    ...RELIABLE,
    ...dropped(
      'a member is sent to for as long as it is in the view',
      'conn_close_timeout conn_expiry_timeout max_retransmit_time',
    ),
    ...dropped(INTERNALS, ownAttributes),
  });

const flowControl = (layers: string, ownAttributes = ''): Protocol =>
  absorbed(layers, 'the window of unacknowledged bytes is the flow control', {
    max_credits: carriedAs('window_size'),
    ...dropped(
      'every acknowledgement returns credit',
      'min_credits min_threshold ignore_synchronous_response',
    ),
    ...dropped(
      'a send never goes past a full window, and waits without blocking',
      `max_block_time max_block_times ${ownAttributes}`,
    ),
  });

const STREAMING: Attributes = {
  ...dropped("STATE_TRANSFER's window_size bounds the stream", 'buffer_size'),
  ...dropped(THREADS, 'max_pool pool_thread_keep_alive'),
};

const ENCRYPTION = `asym_algorithm asym_keylength cipher_pool_size encrypt_entire_message key_map_max_size
  provider sign_msgs sym_algorithm sym_iv_length sym_keylength use_adler`;

const LOCKS = 'it is a service beside the stack, and locks here are replicated state, on RAFT';
const LOCKING = 'bypass_bundling lock_striping_size use_thread_id_for_lock_owner';
const FAULTS = 'it injects faults for tests, which the simulator of quorate/testing does here';
const MEASURES = 'it only measures or prints traffic';
const SIDE_SERVICE = 'it is a service beside the stack, for Java programs or other clients';
const RATES = 'the windows of NAKACK and UNICAST are the only limit on sending';
const SHARED_STORE =
  'Use SQL_PING on a database, FILE_PING on a shared folder, DNS_PING, or TCPPING with a list of hosts.';

/** By the name that a file gives, less `org.jgroups.protocols.`. */
export const PROTOCOLS: Readonly<Record<string, Protocol>> = {
  // Transport
  UDP: {
    ...becomes('UDP', {
      ...TRANSPORT,
      ...carried('mcast_addr mcast_port ip_ttl'),
      ...inputs('ip_mcast'),
      ...each('ucast_recv_buf_size mcast_recv_buf_size', carriedAs('recv_buf_size', { zeroIsUnset: true })),
      ...dropped(SOCKETS, 'ucast_send_buf_size mcast_send_buf_size tos disable_loopback'),
      ...dropped(THREADS, 'ucast_receiver_threads mcast_receiver_threads'),
      ...dropped(DIAGNOSTICS, 'suppress_time_out_of_buffer_space'),
    }),
    defaults: { port_range: 10, mcast_addr: '239.8.8.8', mcast_port: 7600, ip_ttl: 8 },
    properties: {
      ...TRANSPORT_PROPERTIES,
      mcast_addr: 'jgroups.udp.mcast_addr',
      mcast_port: 'jgroups.udp.mcast_port',
      ip_ttl: 'jgroups.udp.ip_ttl',
    },
  },
  ...each(
    'TCP SimpleTCP',
    tcp(
      'buffered_input_stream_size buffered_output_stream_size max_send_queue non_blocking_sends use_lock_to_send',
    ),
  ),
  TCP_NIO: tcp(`reader_threads writer_threads processor_threads processor_minThreads processor_maxThreads
    processor_queueSize processor_keepAliveTime`),
  TCP_NIO2: tcp('copy_on_partial_write max_read_batch_size max_send_buffers reader_idle_time'),
  SHARED_LOOPBACK: becomes(
    'TCP',
    {
      ...TRANSPORT,
      ...dropped(
        'these members listen on loopback, from port 7800 on',
        'bind_addr bind_interface bind_port port_range external_addr external_port',
      ),
    },
    'the members of one process meet on loopback ports',
  ),
  TUNNEL: refused(
    'there is no GossipRouter to relay through',
    'Use TCP, with external_addr and external_port if it is behind a port mapping.',
  ),

  // Discovery
  PING: becomes('PING', DISCOVERY),
  MPING: {
    ...becomes('PING', {
      ...DISCOVERY,
      ...carried('mcast_addr mcast_port ip_ttl'),
      ...dropped(
        INTERFACES,
        `bind_addr bind_interface receive_interfaces receive_on_all_interfaces send_interfaces
        send_on_all_interfaces`,
      ),
    }),
    defaults: MPING_DEFAULTS,
    properties: {
      mcast_addr: 'jgroups.mping.mcast_addr',
      mcast_port: 'jgroups.mping.mcast_port',
      ip_ttl: 'jgroups.mping.ip_ttl',
    },
  },
  BPING: {
    ...becomes(
      'PING',
      { ...DISCOVERY, bind_port: carriedAs('mcast_port'), ...dropped(INTERFACES, 'dest port_range') },
      'it asks by multicast, not by broadcast',
    ),
    defaults: { ...MPING_DEFAULTS, mcast_port: 8555, ip_ttl: 1 },
    properties: { bind_port: 'jgroups.bping.bind_port' },
  },
  TCPPING: {
    ...becomes('TCPPING', {
      ...DISCOVERY,
      ...carried('initial_hosts port_range'),
      ...dropped(INTERNALS, 'max_dynamic_hosts'),
      initial_hosts_file: { kind: 'refused', instead: 'List the hosts in initial_hosts, or use FILE_PING.' },
    }),
    defaults: { port_range: 1 },
    properties: { initial_hosts: 'jgroups.tcpping.initial_hosts' },
  },
  ...each(
    'LOCAL_PING SHARED_LOOPBACK_PING',
    becomes('TCPPING', DISCOVERY, "it asks ports 7800 to 7899 at this member's own address"),
  ),
  'dns.DNS_PING': {
    ...becomes('DNS_PING', {
      ...DISCOVERY,
      ...carried('dns_query dns_record_type dns_address'),
      ...dropped(INTERNALS, 'dns_context_factory'),
      ...dropped('an SRV record gives the port to ask', 'probe_transport_ports'),
    }),
    properties: { dns_query: 'jgroups.dns.dns_query', dns_record_type: 'jgroups.dns.dns_record_type' },
  },
  ...each('kubernetes.KUBE_PING openshift.KUBE_PING', {
    ...becomes('KUBE_PING', {
      ...DISCOVERY,
      ...carried('namespace labels port_range'),
      masterHost: carriedAs('api_host'),
      masterPort: carriedAs('api_port', { zeroIsUnset: true }),
      saTokenFile: carriedAs('token_file'),
      caCertFile: carriedAs('ca_file'),
      ...inputs('masterProtocol split_clusters_during_rolling_update'),
      ...each<AttributeRule>('clientCertFile clientKeyFile', {
        kind: 'refused',
        instead: "Use a service account's token, as saTokenFile.",
      }),
      ...dropped("it signs in with a service account's token", 'clientKeyPassword clientKeyAlgo'),
      ...dropped(
        'timeouts and pauses adapt to the API server, and no view waits for it',
        'connectTimeout readTimeout operationAttempts operationSleep',
      ),
      ...dropped(
        'pods that are not ready are always asked, since they may hold state',
        'useNotReadyAddresses',
      ),
      ...dropped('pods have only the version v1', 'apiVersion'),
      ...dropped(DIAGNOSTICS, 'dump_requests'),
      ...FROM_INFINISPAN,
    }),
    defaults: { port_range: 1 },
    variables: {
      namespace: ['KUBERNETES_NAMESPACE', 'OPENSHIFT_KUBE_PING_NAMESPACE'],
      labels: ['KUBERNETES_LABELS', 'OPENSHIFT_KUBE_PING_LABELS'],
      saTokenFile: ['KUBERNETES_SA_TOKEN_FILE', 'SA_TOKEN_FILE'],
      caCertFile: ['KUBERNETES_CA_CERTIFICATE_FILE'],
      split_clusters_during_rolling_update: ['KUBERNETES_SPLIT_CLUSTERS_DURING_ROLLING_UPDATE'],
    },
  }),
  FILE_PING: {
    ...becomes('FILE_PING', {
      ...SHARED_RECORDS,
      ...carried('location'),
    }),
    defaults: { location: '/tmp/jgroups' },
  },
  MULTI_PING: leftOut('several discovery layers work together without it', Object.keys(DISCOVERY).join(' ')),
  PDC: leftOut('addresses travel with the view, and are not kept on disk', 'cache_dir'),
  TCPGOSSIP: refused(
    'there is no GossipRouter to ask',
    'Use TCPPING with a list of the members, DNS_PING or FILE_PING.',
  ),
  ...each(
    `S3_PING NATIVE_S3_PING AWS_PING GOOGLE_PING GOOGLE_PING2 AZURE_PING RACKSPACE_PING SWIFT_PING`,
    refused("nothing here talks to a cloud's API", SHARED_STORE),
  ),
  ...each(
    'JDBC_PING JDBC_PING2 org.keycloak.jgroups.protocol.KEYCLOAK_JDBC_PING2',
    becomes('SQL_PING', {
      ...SHARED_RECORDS,
      ...carried('connection_url connection_username connection_password'),
      ...dropped("the URL's scheme chooses the driver", 'connection_driver'),
      ...dropped(
        'Java has the data source, so connection_url or the property discovery must give the URL',
        'datasource_jndi_name datasource_injecter_class',
      ),
      ...dropped(
        "SQL_PING has its own statements and its own table, and leaves JGroups' table alone",
        `initialize_sql insert_single_sql delete_single_sql select_all_pingdata_sql clear_sql contains_sql
        insert_sp call_insert_sp location`,
      ),
      ...FROM_INFINISPAN,
    }),
  ),

  // Merging and failure detection
  MERGE2: merge(
    'discovery_timeout force_sending_discovery_rsps inconsistent_view_threshold merge_fast merge_fast_delay',
  ),
  MERGE3: merge('check_interval max_participants_in_merge only_coords_run_consistency_checker'),
  FD_SOCK: fdSock(`bind_interface start_port sock_conn_timeout keep_alive num_tries cache_max_age
    cache_max_elements get_cache_timeout`),
  FD_SOCK2: fdSock('offset min_port max_port connect_timeout linger'),
  ...each(
    'FD_ALL FD_ALL2 FD_ALL3',
    becomes('FD_ALL', {
      ...carried('interval timeout'),
      ...dropped(INTERNALS, 'msg_counts_as_heartbeat timeout_check_interval use_time_service'),
    }),
  ),
  FD: fd(),
  FD_ICMP: fd('bind_addr bind_interface ttl'),
  FD_PING: fd('cmd verbose'),
  FD_SIMPLE: becomes('FD_ALL', {
    ...carried('interval'),
    ...dropped("FD_ALL's timeout follows from the interval", 'timeout max_missed_hbs'),
  }),
  FD_HOST: becomes(
    'FD_ALL',
    dropped('heartbeats watch members, not hosts', 'check_timeout cmd interval timeout use_time_service'),
  ),
  ...each(
    'VERIFY_SUSPECT VERIFY_SUSPECT2',
    becomes('VERIFY_SUSPECT', {
      ...carried('timeout num_msgs', { zeroIsUnset: true }),
      ...dropped(
        'a suspect is asked through the transport',
        'bind_addr bind_interface use_icmp use_mcast_rsps',
      ),
    }),
  ),

  // Reliable delivery
  'pbcast.NAKACK': nakack(
    'exponential_backoff gc_lag retransmit_timeout use_range_based_retransmitter xmit_stagger_timeout',
  ),
  'pbcast.NAKACK2': nakack('resend_last_seqno resend_last_seqno_max_times'),
  NAKACK3: nakack('send_atomically'),
  NAKACK4: nakack('send_atomically ack_threshold capacity dynamic_buffers'),
  UNICAST: unicast('segment_capacity timeout'),
  UNICAST2: unicast(`exponential_backoff max_bytes max_stable_msgs stable_interval timeout
    use_range_based_retransmitter xmit_table_automatic_purging`),
  UNICAST3: unicast('ack_batches_immediately ack_threshold loopback sync_min_interval xmits_enabled'),
  UNICAST4: unicast('ack_threshold capacity loopback send_atomically sync_min_interval xmits_enabled'),
  ABP: becomes('UNICAST', dropped(WINDOWS, 'resend_interval')),
  'pbcast.STABLE': absorbed(
    'NAKACK',
    'acknowledgements tell which messages every member has',
    dropped(WINDOWS, 'cap desired_avg_gossip max_bytes send_stable_msgs_to_coord_only stability_delay'),
  ),
  FC: flowControl('NAKACK UNICAST'),
  MFC: flowControl('NAKACK'),
  MFC_NB: flowControl('NAKACK', 'max_queue_size'),
  UFC: flowControl('UNICAST'),
  UFC_NB: flowControl('UNICAST', 'max_queue_size'),
  RSVP: absorbed(
    'NAKACK UNICAST',
    'every message is asked after until it is acknowledged',
    dropped(
      'to wait for the receivers, call them with Rpc',
      'ack_on_delivery resend_interval throw_exception_on_timeout timeout',
    ),
  ),

  // Membership
  'pbcast.GMS': becomes('GMS', {
    ...carried('join_timeout leave_timeout max_bundling_time', { zeroIsUnset: true }),
    ...dropped(
      DIAGNOSTICS,
      'log_collect_msgs log_view_warnings print_local_addr print_physical_addrs print_view_details',
    ),
    ...dropped(
      "every view change is flushed, within GMS's flush_timeout",
      'flush_invoker_class use_flush_if_present view_ack_collection_timeout merge_timeout resume_task_timeout',
    ),
    ...dropped('the oldest member is always the coordinator', 'membership_change_policy'),
    ...dropped(
      INTERNALS,
      `all_clients_retry_timeout handle_concurrent_startup install_view_locally_first max_join_attempts
      max_leave_attempts num_prev_mbrs num_prev_views use_delta_views use_merger2 view_bundling`,
    ),
  }),
  'pbcast.FLUSH': absorbed(
    'GMS',
    'every view change is flushed',
    dropped(
      "GMS's flush_timeout bounds a flush",
      'bypass enable_reconciliation end_flush_timeout retry_timeout start_flush_timeout timeout',
    ),
  ),
  BARRIER: absorbed(
    'GMS',
    'views, messages and state reach the application through one queue',
    dropped(THREADS, 'flush_timeout max_close_time'),
  ),
  NAMING: absorbed('GMS', "a view holds its members' names", dropped(INTERNALS, 'stagger_timeout')),

  // Delivery
  ...each('FRAG FRAG2 FRAG3 FRAG4', becomes('FRAG', carried('frag_size'))),
  COMPRESS: becomes('COMPRESS', {
    ...carried('compression_level min_size'),
    ...dropped(THREADS, 'pool_size'),
  }),
  ...each(
    'SEQUENCER SEQUENCER2',
    becomes('SEQUENCER', dropped(INTERNALS, 'delivery_table_max_size flush_forward_table threshold')),
  ),
  'pbcast.STATE_TRANSFER': becomes('STATE_TRANSFER', {}),
  'pbcast.STATE': becomes('STATE_TRANSFER', STREAMING),
  'pbcast.STATE_SOCK': becomes('STATE_TRANSFER', {
    ...STREAMING,
    ...dropped(ONE_PORT, 'bind_addr bind_interface bind_port external_addr external_port recv_buf_size'),
  }),
  FORK: refused(
    'a channel has one stack',
    'Use channel.topic for each kind of message, or a second channel.',
  ),
  ...each(
    'RELAY relay.RELAY2 relay.RELAY3',
    refused('nothing here bridges sites', 'Open a channel to each cluster, and forward between them.'),
  ),
  HTOTAL: refused('its ring is not implemented', 'Use SEQUENCER for total order.'),

  // Consensus
  'raft.RAFT': becomes('RAFT', {
    ...carried('members max_log_size'),
    ...inputs('raft_id log_dir log_class'),
    ...dropped('every write is synced before it is acknowledged', 'log_use_fsync'),
    ...dropped('RAFT names and lays out its own files', 'log_args log_name log_prefix snapshot_name'),
    ...dropped(
      INTERNALS,
      'dynamic_view_changes max_log_cache_size processing_queue_max_size resend_interval send_commits_immediately',
    ),
  }),
  ...each(
    'raft.ELECTION raft.ELECTION2',
    absorbed('RAFT', 'it elects its own leader', {
      ...carried('heartbeat_interval'),
      election_max_interval: carriedAs('election_timeout'),
      ...dropped(
        'the waits of an election follow from election_timeout',
        'election_min_interval vote_timeout',
      ),
      ...dropped('elections do not depend on views', 'no_elections use_views'),
    }),
  ),
  'raft.NO_DUPES': absorbed('GMS', 'a second member with the name of a live one is refused'),
  'raft.REDIRECT': becomes('REPLICA', {}),
  'raft.CLIENT': leftOut(SIDE_SERVICE, 'bind_addr idle_time max_threads min_threads port recv_buf_size'),

  // Security. The class that auth_class names brings attributes of its own.
  AUTH: { outcome: { kind: 'security' }, attributes: 'any' },
  SASL: security(`client_callback_handler client_callback_handler_class client_name client_password
    login_module_name mech sasl_props server_callback_handler server_callback_handler_class server_name timeout`),
  ENCRYPT: security(`${ENCRYPTION} alias asym_init asym_provider change_keys key_password key_store_name
    store_password sym_init sym_provider`),
  SYM_ENCRYPT: security(`${ENCRYPTION} alias key_password keystore_name keystore_type store_password`),
  ASYM_ENCRYPT: security(`${ENCRYPTION} change_key_on_coord_leave change_key_on_leave key_server_interval
    min_time_between_key_requests use_external_key_exchange`),
  DH_KEY_EXCHANGE: security('secret_key_algorithm secret_key_length timeout'),
  SSL_KEY_EXCHANGE: security(`bind_addr enabled_ciphers keystore_name keystore_password keystore_type port
    port_range reload_threshold require_client_authentication secret_key_algorithm session_verifier_arg
    session_verifier_class socket_timeout ssl_protocol ssl_provider truststore_name truststore_password
    truststore_type use_native_if_available`),

  // Side services
  ...each('CENTRAL_LOCK PEER_LOCK', leftOut(LOCKS, `${LOCKING} num_backups`)),
  CENTRAL_LOCK2: leftOut(LOCKS, `${LOCKING} lock_reconciliation_timeout`),
  COUNTER: leftOut(
    'it is a service beside the stack, and Counter here is replicated state, on RAFT',
    'bypass_bundling num_backups reconciliation_timeout timeout',
  ),
  CENTRAL_EXECUTOR: leftOut(SIDE_SERVICE, 'bypass_bundling num_backups'),
  STOMP: leftOut(
    SIDE_SERVICE,
    'bind_addr endpoint_addr exact_destination_match forward_non_client_generated_msgs port send_info',
  ),
  BSH: leftOut(SIDE_SERVICE, 'bind_port'),
  'rules.SUPERVISOR': leftOut(SIDE_SERVICE, 'config'),
  FORWARD_TO_COORD: leftOut('it carries messages for other protocols of JGroups', 'resend_delay'),
  'tom.TOA': leftOut('it orders only messages to a chosen set of members, which send does not offer'),

  // Tuning
  RED: leftOut(RATES, 'enabled max_threshold min_threshold weight_factor'),
  RATE_LIMITER: leftOut(RATES, 'max_bytes time_period'),
  RATE_LIMITER2: leftOut(RATES, 'drop_dont_block_msgs interval max_bytes'),
  ...each('BATCH BATCH2', leftOut(BUNDLING, 'flush_interval max_batch_size poll_timeout')),
  ...each('UNBATCH UNBATCH_OOB', leftOut(BUNDLING, 'enabled min_size')),
  MAKE_BATCH: leftOut(BUNDLING, 'multicasts skip_oob sleep_time unicasts'),
  ASYNC: leftOut(THREADS, 'handle_reg_msgs max_batch_size'),
  NON_BLOCKING_SENDS: leftOut(THREADS, 'fix verbose'),
  SCOPE: leftOut(
    THREADS,
    `expiration_interval expiration_time thread_naming_pattern ${partOf('thread_pool', POOL)}`,
  ),
  PRIO: leftOut('messages have no priorities', 'message_failure_sleep_time prioritize_down prioritize_up'),
  CLEAR_FLAGS: leftOut('messages have no flags', 'internal oob'),
  DAISYCHAIN: leftOut('a sender reaches each member itself', 'forward_queue_size loopback send_queue_size'),
  SERIALIZE: leftOut("it only readies headers for JGroups' encryption"),

  // Measuring and testing
  ...each('TRACE EXAMPLE DELIVERY_TIME', leftOut(MEASURES)),
  STATS: leftOut(MEASURES, 'mstats.enabled'),
  DETECT_LOOPBACKS: leftOut(MEASURES, 'print_to_stdout'),
  HDRS: leftOut(MEASURES, 'print_down print_up'),
  PERF: leftOut(MEASURES, 'avg_size'),
  RATE: leftOut(MEASURES, 'history_size interval measure_serialized_size'),
  SIZE: leftOut(MEASURES, 'min_size print_msg raw_buffer'),
  SIZE2: leftOut(MEASURES, 'down_sizes exception_on_missing_bucket sizes up_sizes use_size'),
  SNIFF: leftOut(MEASURES, 'down up'),
  SOS: leftOut(MEASURES, 'cmd config filename interval'),
  THREAD_COUNT: leftOut(MEASURES, 'down_threads up_threads'),
  TIME: leftOut(
    MEASURES,
    `down down_msgs up up_batches up_msgs num_batches num_batches_oob num_batches_reg num_down_msgs
    num_down_msgs_oob num_down_msgs_reg num_up_msgs num_up_msgs_oob num_up_msgs_reg`,
  ),
  ...each('DROP INJECT_VIEW REVERSE REVERSE2', leftOut(FAULTS)),
  DELAY: leftOut(FAULTS, 'constant_delay in_delay in_delay_nanos out_delay out_delay_nanos'),
  DELAY_JOIN_REQ: leftOut(FAULTS, 'delay'),
  DISCARD: leftOut(FAULTS, 'discard_all down drop_down_multicasts drop_down_unicasts excludeItself gui up'),
  DISCARD_PAYLOAD: leftOut(FAULTS, 'duplicate seqno'),
  DUPL: leftOut(FAULTS, 'copy_multicast_msgs copy_unicast_msgs incoming_copies outgoing_copies'),
  SHUFFLE: leftOut(FAULTS, 'down max_size max_time up'),
};
