package tuning

const (
	serverTLS     = "{ssl_options,management.ssl,management.listener.ssl_opts,prometheus.ssl,web_mqtt.ssl,web_stomp.ssl}"
	tcpOptions    = "{,mqtt.,stomp.}tcp_listen_options"
	httpServers   = "{management.tcp,management.ssl,management.listener.server,prometheus.tcp,prometheus.ssl}"
	logCategories = "log.{connection,channel,mirroring,queue,federation,upgrade,ra}"
)

// families classes the keys of RabbitMQ 4.2 that the table lacks, with those
// that only advanced.config can spell. The first match counts.
var families = []family{
	{insecure, "name the versions under ssl_options", `erlang.ssl.protocol_version.*`, ""},
	{irrelevant, "a WebSocket's connection has one request, which no empty line may precede", `web_{mqtt,stomp}.cowboy_opts.{max_keepalive,max_empty_lines}`, ""},
	{irrelevant, "it concerns only Erlang", `
		` + httpServers + `.inactivity_timeout
		erlang.* distribution.listener.{interface,port_range.min,port_range.max} net_ticktime hipe_compile
		sysmon_handler.* background_gc_{enabled,target_interval} socket_writer.gc_threshold writer_gc_threshold
		num_acceptors.{tcp,ssl} num_{tcp,ssl}_acceptors num_conns_sups delegate_count management.delegate_count
		default_worker_pool_size vm_memory_calculation_strategy memory_monitor_interval
		log.{summarize_process_state,error_logger_format_depth} trace_vhosts halt_on_upgrade_failure
		{mqtt,stomp,web_mqtt,web_stomp}.{num_acceptors.*,num_tcp_acceptors,num_ssl_acceptors} web_{mqtt,stomp}.use_file_handle_cache
		` + tcpOptions + `.{buffer,delay_send,exit_on_close,fd,port,binary,packet,reuseaddr,active}
		` + tcpOptions + `.{high,low}_{watermark,msgq_watermark} ssl_options.bypass_pem_cache
		` + serverTLS + `.{log_level,log_alert}`, ""},
	{irrelevant, "it concerns only RabbitMQ's internals", `
		metadata_store.khepri.default_timeout khepri_default_timeout mnesia_table_loading_retry_{timeout,limit}
		message_store_shutdown_timeout msg_store_{shutdown_timeout,file_size_limit,credit_disc_bound.*,io_batch_size,index_module}
		queue_index_{embed_msgs_below,max_journal_entries} credit_flow_default_credit.* fhc_{read,write}_buffering
		{lazy_queue,queue}_explicit_gc_run_operation_threshold channel_{operation_timeout,tick_interval} backing_queue_module
		vm_memory_high_watermark_paging_ratio disk_monitor_failure_{retries,retry_interval} vhost_restart_strategy
		mirroring_{sync_batch_size,sync_max_throughput,flow_control} classic_queue{.,_}default_version initial_frame_max
		collect_statistics collect_statistics_interval management.db_cache_multiplier management.enable_queue_totals
		management_agent.{disable_metrics_collector,rates_mode,force_fine_statistics} auth_cache.{cache_module,cache_module_args.*}
		raft.{segment_max_entries,wal_max_size_bytes,wal_max_entries,wal_hibernate_after,wal_max_batch_size,snapshot_chunk_size}
		raft.adaptive_failure_detector.{poll_interval,scaling_factor,heartbeat_interval,detection_threshold}
		quorum{_queue.,_}{compute_checksums,commands_soft_limit} stream{.,_}read_ahead definitions.hashing{.,_}algorithm`, ""},
	{irrelevant, "crypto/tls orders suites and curves itself, never renegotiates, and has no finite-field Diffie-Hellman",
		serverTLS + `.{honor_cipher_order,honor_ecc_order,secure_renegotiate,client_renegotiation,dh,dhfile}`, ""},

	{lacking, "clusters of lepus do not have this option", `
		cluster_formation.* cluster_partition_handling.* cluster_nodes.* cluster_keepalive_interval
		quorum_queue.continuous_membership_reconciliation.*
		quorum_cluster_size stream.replication.{address_family,port_range.min,port_range.max}`, ""},
	{lacking, "lepus does not have this protocol or plugin", `
		{amqp1_0,event_exchange,tracing,aws,federation,sharding,top}.* shovel.defaults.*
		stream.{listeners,num_acceptors,tcp_listen_options,initial_credits,credits_required_for_unblocking,frame_max,heartbeat}.*
		stream.advertised_{host,port,tls_host,tls_port}`, ""},
	{lacking, "lepus has one store for retained messages, and syncs it before it acknowledges one", `mqtt.retained_message_store{,_dets_sync_interval}`,
		"rabbit_mqtt_retained_msg_store_dets"},
	{lacking, "mqtt.max_session_expiry_interval_seconds has taken its place", `mqtt.subscription_ttl`, ""},
	{insecure, "it does not mark messages with their publisher's client identifier", `mqtt.message_interceptors.*`, "false"},
	{lacking, "it has an effect only with a back end that lepus does not have", `auth_ldap.* auth_oauth2.*`, ""},
	{lacking, "all data is in the data directory", `{raft,stream}.data_dir`, ""},
	{irrelevant, "every node keeps its metadata on disk", `deprecated_features.permit.ram_node_type`, ""},
	{lacking, "put it in an operator policy of a definitions file", `default_policies.operator.NAME.*`, ""},
	{lacking, "lepus cannot turn this feature off", `
		deprecated_features.permit.NAME stomp.trailing_lf ` + tcpOptions + `.send_timeout_close`, "true"},
	{lacking, "lepus does not have this option", `
		reverse_dns_lookups definitions.skip_if_unchanged management.disable_stats exchange_types.local_random.enabled
		quorum{_queue.property_equivalence.,_}relaxed_checks_on_redeclaration
		` + tcpOptions + `.{dontroute,linger.on} web_{mqtt,stomp}.ws_opts.compress`, "false"},
	{lacking, "lepus does not have this option", `
		product{.,_}{name,version} motd_file server_properties.* cluster_tags.* node_tags.* message_interceptors.*
		definitions.tls.* auth_http.connection_timeout
		web_{mqtt,stomp}.{cowboy_opts.*,ssl.backlog}
		` + tcpOptions + ` ` + tcpOptions + `.{priority,tos,linger,linger.timeout}
		management.{rates_mode,sample_retention_policies.*,http_log_dir,require_auth_for_api_reference}
		{management_agent,prometheus}.filter_aggregated_queue_metrics_pattern {management,prometheus}.ssl.backlog
		` + httpServers + `.{compress,shutdown_timeout,max_keepalive}`, ""},
	{lacking, "pages of other origins cannot call the HTTP API", `management.cors.{allow_origins.*,max_age}`, "none"},
	{lacking, "lepus logs only to standard error and to one file", `
		log.{exchange,journald,syslog}.* log.console.stdio ` + logCategories + `.{file,rotation.*}`, "false stderr"},
	{lacking, "lepus has one log level for all subjects", logCategories + `.level log_levels.*`, ""},
	{lacking, "lepus does not rotate its log file; logrotate can, and needs no signal",
		`log.{file,default}.rotation.{date,compress,size,count}`, "0 false"},
	{lacking, "the layout of log lines is fixed", `
		log.console.{use_colors,color_esc_seqs.NAME}
		log.{console,file}.formatter.{time_format,level_format,single_line,plaintext.format,json.field_map,json.verbosity_map}`, ""},
	{lacking, "the keys under it count all the same", `ssl_options management.listener.ssl_opts auth_http.ssl_options`, ""},

	{insecure, "it checks revocation lists only under ssl_options", serverTLS + `.{crl_check,crl_sources.*,crl_cache.*}`, "false"},
	{insecure, "give the certificate and the key as PEM files", serverTLS + `.{cert,key.*,psk_identity}`, ""},
	{insecure, "crypto/tls has no such option", serverTLS + `.{verify_fun.*,partial_chain.*,eccs.*,signature_algs.*,sni_hosts.*}`, ""},
	{insecure, "it has no SSL 3", `ssl_allow_poodle_attack`, "false"},
	{insecure, "it has no trust store; name the authorities in ssl_options.cacertfile", `trust_store.*`, ""},
	{insecure, "it always checks the server against the host's authorities, which SSL_CERT_FILE can replace",
		`auth_http.ssl_options.*`, "verify_peer wildcard"},
	{insecure, "it does not check the strength of passwords",
		`credential_validator.{validation_backend,min_length,regexp}`, "rabbit_credential_validator_accept_everything"},
	{insecure, "it decrypts no values", `config_entry_decoder.*`, ""},
	{insecure, "it reads definitions only from local files", `definitions.{https.url,url}`, ""},
	{insecure, "the HTTP API takes only user names and passwords", `
		management.{disable_basic_auth,oauth_enabled,oauth_disable_basic_auth}`, "false"},
	{lacking, "it has an effect only with OAuth 2, which lepus does not have", `
		management.oauth_{provider_url,client_id,client_secret,response_type,metadata_url,scopes,initiated_logon_type}
		management.oauth_{authorization_endpoint_params,token_endpoint_params,resource_servers}.*`, ""},
	{insecure, "the security headers and the login of the web UI are fixed", `
		management.{csp.policy,hsts.policy,login_session_timeout} management.headers.{content_type_options,xss_protection,frame_options}`, ""},
	{insecure, "administrators can always change operator policies", `management.restrictions.operator_policy_changes.disabled`, "false"},
	{insecure, "administrators can always move replicas", `management.restrictions.quorum_queue_replica_operations.disabled`, "false"},
	{insecure, "use queue_types.NAME.enabled", `{classic,quorum,stream}_queues_enabled`, "true"},
	{insecure, "the metrics port has no login; scrape the management port, which has", `prometheus.authentication.enabled`, "false"},
}
